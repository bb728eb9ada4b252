#include "loadstone/models/factor/ascent.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/models/factor/em.hpp"
#include "loadstone/solver/trust_region.hpp"

namespace loadstone::factor {
namespace {

// While better eigenvectors promise more than this, the gradient is too rough for Newton.
constexpr double kRoughLoadings = 1.0;
// A step may remove this share of a feature's unexplained variance, and no more.
constexpr double kLargestFall = 0.9;
constexpr double kSmallestRadius = 1e-9;
// A fit that has taken this long has weak factors, which more spare solutions tell apart sooner.
constexpr Index kSlowIterations = 10;
// One that has taken this long has nearly dependent features. Their Hessian needs every solution.
constexpr Index kHardIterations = 25, kMostSolvedWhole = 256;

Quadratic newton_model(const ProfileDerivatives& derivatives, const Vector& psi, double bound) {
  const auto unit = derivatives.unit().array();
  return {derivatives.gradient(), [&](const Vector& z) { return derivatives.hessian_times(z); },
          ((bound - psi.array()) / unit).max(-kLargestFall), (1 - psi.array()) / unit};
}

// What a projected gradient step would gain, given a unit Hessian.
double gradient_gain(const Quadratic& model) {
  const Vector step = (-model.gradient).cwiseMax(model.lower).cwiseMin(model.upper);
  return -0.5 * step.dot(model.gradient + 0.5 * step);
}

Vector within_bounds(const Vector& psi, double bound) {
  // A step that was meant to end on the bound misses it by its rounding.
  return (psi.array() < bound + 4 * kEpsilon).select(bound, psi.cwiseMin(1.0));
}

// About the log-likelihood per row that is lost if each correlation is off by the operator's error.
// The first term is for the loadings, and the second for the uniquenesses.
double loss_to_floats(const Ascent& ascent) {
  const Spectrum& spectrum = ascent.spectrum;
  const Vector precisions = spectrum.uniquenesses().cwiseInverse();
  double exposure = 0;
  for (Index k = 0; k < std::min(ascent.factors, spectrum.values().size()); ++k) {
    exposure += spectrum.vectors().col(k).squaredNorm() / std::max(spectrum.values()[k], 1.0);
  }
  return std::pow(spectrum.error(), 2) * (exposure * precisions.sum() + precisions.squaredNorm());
}

// Takes one step, or returns the reason for taking none.
std::optional<Stop> advance(Ascent& ascent, double tolerance, double& radius) {
  Spectrum& spectrum = ascent.spectrum;
  const Vector& psi = spectrum.uniquenesses();
  const ProfileDerivatives derivatives(spectrum, ascent.factors);
  if (derivatives.loadings_gain() > kRoughLoadings) {
    spectrum.move_to(within_bounds(derivatives.em_uniquenesses(), ascent.min_uniqueness));
    return std::nullopt;
  }
  const Quadratic model = newton_model(derivatives, psi, ascent.min_uniqueness);
  const double before = ascent.log_likelihood(), rounding = likelihood_rounding(psi);
  while (radius > kSmallestRadius) {
    const TrustStep newton = trust_region_step(model, radius);
    const double predicted = 0.5 * newton.decrease;
    const double left = std::max(predicted, gradient_gain(model)) + derivatives.loadings_gain();
    if (left < tolerance) return Stop::converged;
    if (predicted == 0 && gradient_gain(model) > tolerance) {
      radius /= 4;  // the bounds spoilt this step; a shorter one is nearer the gradient
      continue;
    }
    const Vector next =
        within_bounds(psi + derivatives.unit().cwiseProduct(newton.step), ascent.min_uniqueness);
    const double gain =
        profile_log_likelihood(next, spectrum.propose(next), ascent.factors) - before;
    if (gain + rounding < 0.25 * predicted) {
      radius = std::min(radius, newton.step.norm()) / 3;
    } else if (gain + rounding > 0.7 * predicted) {
      radius = std::max(radius, 2 * newton.step.norm());
    }
    if (gain + rounding > 0) {
      spectrum.accept();
      return std::nullopt;
    }
  }
  return Stop::stalled;
}

}  // namespace

void Ascent::climb(const StoppingRule& rule, const Monitor<Standardised>& monitor) {
  std::vector<double>& history = summary.log_likelihoods;
  double radius = 0.25 * std::sqrt(spectrum.uniquenesses().size());
  std::optional<Stop> stop;
  while (!stop && length(history) < rule.max_iterations) {
    check_interrupt();
    if (length(history) == kSlowIterations && !spectrum.is_whole()) {
      spectrum.widen(spectrum_width(factors) + 4);
    }
    if (length(history) == kHardIterations && spectrum.uniquenesses().size() <= kMostSolvedWhole) {
      spectrum.widen(spectrum.uniquenesses().size());
      spectrum.move_to(Vector(spectrum.uniquenesses()));
    }
    const bool may_refine = !shares_operator && spectrum.error() > 0;
    if (may_refine && 4 * loss_to_floats(*this) > rule.tolerance) spectrum.refine();
    stop = advance(*this, rule.tolerance, radius);
    if (stop == Stop::stalled && may_refine) {
      spectrum.refine();
      radius = 1;
      stop = advance(*this, rule.tolerance, radius);
    }
    if (stop && !history.empty()) break;
    history.push_back(log_likelihood());
    if (monitor && monitor([&] { return model(); })) stop = Stop::requested;
  }
  summary.stop = stop.value_or(Stop::iteration_limit);
}

}  // namespace loadstone::factor
