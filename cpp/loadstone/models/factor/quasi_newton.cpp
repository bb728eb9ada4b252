#include "loadstone/models/factor/quasi_newton.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::factor {
namespace {

// Keeps the step finite for a factor that explains next to nothing.
constexpr double kWeakestFactor = 0.01;
constexpr int kHalvings = 12;

// A point or a direction is one matrix: the mean, the uniquenesses, the loadings.
Matrix as_matrix(const Parameters& model) {
  Matrix point(model.features(), model.factors() + 2);
  point << model.mean, model.noise_variance, model.loadings;
  return point;
}

class CompleteDataInverse {
 public:
  CompleteDataInverse(const Parameters& model, const Vector& shares)
      : root_(model.noise_variance.cwiseSqrt()),
        lift_(shares.cwiseSqrt().cwiseInverse()),
        scaled_(model.noise_precision().cwiseSqrt().asDiagonal() * model.loadings) {
    const Matrix identity = Matrix::Identity(model.factors(), model.factors());
    inverse_ = Cholesky(inner_products(scaled_, scaled_) + kWeakestFactor * identity)
                   .solve_right(identity);
    dual_ = product(scaled_, inverse_);
    const Eigen::ArrayXd slack =
        (1 - dual_.cwiseProduct(scaled_).rowwise().sum().array()).max(model.noise_variance.array());
    mobility_ = (root_.array() > 0).select(2 / slack.square(), 0.0);
  }

  // Uniquenesses whose entry in `free` is zero stay where they are.
  Matrix times(const Matrix& gradient, const Vector& free) const {
    const Index q = scaled_.cols();
    const Vector unit = root_.cwiseProduct(lift_), noise_unit = unit.cwiseProduct(root_);
    const Vector by_mean = unit.cwiseProduct(gradient.col(0));
    const Matrix by_loadings = unit.asDiagonal() * gradient.rightCols(q);
    const Matrix halved = less_half_projection(by_loadings);
    const Vector by_noise =
        noise_unit.cwiseProduct(gradient.col(1)) - halved.cwiseProduct(dual_).rowwise().sum();

    const Vector relative = mobility_.cwiseProduct(free).cwiseProduct(by_noise);
    const Matrix spread = halved + 0.5 * product(scaled_, inner_products(scaled_, by_loadings));
    Matrix step(gradient.rows(), q + 2);
    step.col(0) = unit.cwiseProduct(by_mean + product(scaled_, inner_products(scaled_, by_mean)));
    step.col(1) = noise_unit.cwiseProduct(relative);
    step.rightCols(q) = unit.asDiagonal() * (spread + product(spread, inverse_) -
                                             less_half_projection(relative.asDiagonal() * dual_));
    return step;
  }

 private:
  Matrix less_half_projection(const Matrix& x) const {
    return x - 0.5 * product(dual_, inner_products(scaled_, x));
  }

  Vector root_, lift_;
  Matrix scaled_;   // W
  Matrix inverse_;  // T^-1
  Matrix dual_;     // W T^-1
  Vector mobility_;
};

class Climber {
 public:
  Climber(const RowEm& em, Parameters& model, RowEm::Statistics& statistics)
      : em_(em),
        shrinkage_(em.shrinkage(model.factors())),
        model_(model),
        statistics_(statistics),
        free_(Vector::Ones(model.features())),
        gradient_(present_gradient()) {}

  // Takes one step, or returns the reason for taking none.
  std::optional<Stop> advance(double tolerance) {
    const CompleteDataInverse inverse(
        model_, em_.shares + shrinkage_.ridges(model_.noise_variance) / em_.weight);
    const auto first_guess = [&](const Matrix& x) { return inverse.times(x, free_); };
    const Vector was_free = free_;
    free_.setOnes();
    Matrix direction = first_guess(gradient_);
    while (hold_at_bound(direction)) direction = first_guess(gradient_);
    const double plain_slope = dot(gradient_, direction);
    if (free_ != was_free) curvature_.clear();
    if (!curvature_.empty()) {
      Matrix learnt = curvature_.inverse_times(gradient_, first_guess);
      const bool leaves_bounds = (at_bound() && learnt.col(1).array() < 0).any();
      if (leaves_bounds)
        curvature_.clear();
      else
        direction = std::move(learnt);
    }
    // The learnt curvature is slow to see a flat direction, hence the margin.
    const double promise = 0.5 * std::max(plain_slope, dot(gradient_, direction));
    if (promise < 0.02 * tolerance) return Stop::converged;
    if (search_along(direction)) return std::nullopt;
    if (!curvature_.empty()) {
      curvature_.clear();
      return advance(tolerance);
    }
    const double hidden = std::max(tolerance, 4 * statistics_.evaluation.rounding);
    return promise < hidden ? Stop::converged : Stop::stalled;
  }

 private:
  Eigen::Array<bool, Eigen::Dynamic, 1> at_bound() const {
    return model_.noise_variance.array() <= em_.min_uniqueness;
  }

  bool hold_at_bound(const Matrix& direction) {
    const Eigen::Array<bool, Eigen::Dynamic, 1> held = at_bound() && direction.col(1).array() < 0;
    free_ = held.select(0.0, free_);
    return held.any();
  }

  Matrix present_gradient() const {
    Parameters total = gradient(model_, statistics_.sums);
    shrinkage_.add_gradient(model_, total);
    Matrix slope = as_matrix(total) / statistics_.sums.weight;
    // Near the bound this derivative is a small difference divided by psi squared. What may be
    // its rounding must not count as a way up.
    const Eigen::ArrayXd rounding = 8 * kEpsilon * model_.noise_precision().array().square();
    slope.col(1) = at_bound().select(slope.col(1).array() - rounding, slope.col(1).array());
    return slope;
  }

  bool search_along(const Matrix& direction) {
    const double bound = em_.min_uniqueness, slope = dot(gradient_, direction);
    const auto psi = model_.noise_variance.array();
    const auto fall = -direction.col(1).array();
    double length = std::min(1.0, (fall > 0).select((psi - bound) / fall, 1.0).minCoeff());
    // No standardised parameter should move by more than this at once.
    length = std::min(length, 0.5 / direction.cwiseAbs().maxCoeff());
    const Evaluation before = statistics_.evaluation;
    for (int halving = 0; halving < kHalvings; ++halving, length /= 3) {
      const Matrix point = as_matrix(model_) + length * direction;
      const auto noise = point.col(1).array();
      Parameters next{point.col(0), point.rightCols(model_.factors()),
                      (psi > 0 && noise < bound * (1 + 1e-6)).select(bound, noise)};
      RowEm::Statistics statistics = em_.accumulate(next);
      const double gain = statistics.evaluation.objective - before.objective;
      const bool lands = ((next.noise_variance.array() == bound) && psi > bound).any();
      if (!(gain > 1e-4 * length * slope || (lands && gain > -before.rounding))) {
        if (length * slope < 0.01 * before.rounding) break;
        continue;
      }
      Matrix step = as_matrix(next) - as_matrix(model_);
      model_ = std::move(next);
      statistics_ = std::move(statistics);
      Matrix gradient = present_gradient();
      curvature_.learn(std::move(step), gradient_ - gradient);
      gradient_ = std::move(gradient);
      return true;
    }
    return false;
  }

  const RowEm& em_;
  const Shrinkage shrinkage_;
  Parameters& model_;
  RowEm::Statistics& statistics_;
  Vector free_;
  Matrix gradient_;
  Lbfgs curvature_;
};

}  // namespace

void climb_quasi_newton(const RowEm& em, Parameters& model, RowEm::Statistics& statistics,
                        const StoppingRule& rule, Convergence& convergence,
                        const Monitor<Parameters>& monitor) {
  Climber climber(em, model, statistics);
  std::optional<Stop> stop;
  while (!stop && length(convergence.log_likelihoods) < rule.max_iterations) {
    check_interrupt();
    stop = climber.advance(rule.tolerance);
    if (stop) break;
    convergence.log_likelihoods.push_back(statistics.evaluation.log_likelihood);
    if (monitor && monitor([&] { return model; })) stop = Stop::requested;
  }
  convergence.stop = stop.value_or(Stop::iteration_limit);
}

}  // namespace loadstone::factor
