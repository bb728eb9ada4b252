#include "loadstone/models/mixture/prior.hpp"

#include "loadstone/models/mixture/full.hpp"

namespace loadstone::mixture {

double Prior::log_density(const Parameters& parameters, Noise noise, bool is_full) const {
  const Eigen::ArrayXd squares = pseudo_squares();
  double total = 0;
  for (Index k : parameters.occupied()) {
    const factor::Parameters& own = parameters.components[k];
    const Eigen::ArrayXd psi = is_full ? unexplained_variance(own) : own.noise_variance;
    total -= 0.5 * (squares / psi.max(std::numeric_limits<double>::min())).sum();
    if (noise == Noise::shared || noise == Noise::held) break;
  }
  return total;
}

namespace {

// The share of the rows that must be in components at least this quiet.
constexpr double kQuietRows = 0.02;
// A component this much wider than the usual one holds outliers.
constexpr double kStrayScatter = 1e4;
// A row of the prior may add this share to the squares of a tight component.
constexpr double kMostWidening = 0.05;
// Fewer rows than this, beyond those that its factors take up, do not show a component's width.
constexpr double kTellingRows = 4.5;

using Weighted = std::vector<std::pair<double, double>>;

double weighted_quantile(Weighted values, double share, double otherwise) {
  std::sort(values.begin(), values.end());
  double left = 0;
  for (const auto& entry : values) left += share * entry.second;
  for (const auto& [value, weight] : values) {
    if ((left -= weight) <= 0) return value;
  }
  return otherwise;
}

// The mean over the varying features, in units of `scale`.
double relative_mean(const Vector& values, const Vector& scale) {
  const auto varies = scale.array() > 0;
  return varies.select(values.array() / scale.array(), 0.0).sum() / varies.count();
}

// A feature that is constant in every component has no scale there, and keeps its overall one.
Vector variance_within(const std::vector<factor::Regression>& fits, const Vector& overall) {
  Weighted widths;
  const auto width = [&](const factor::Regression& fit) {
    return relative_mean(fit.scatter, overall) / fit.counts.maxCoeff();
  };
  for (const factor::Regression& fit : fits) {
    if (width(fit) > 0) widths.emplace_back(width(fit), fit.counts.maxCoeff());
  }
  const double widest = kStrayScatter * weighted_quantile(widths, 0.5, kInfinity);
  Eigen::ArrayXd scatter = Eigen::ArrayXd::Zero(overall.size()), counts = scatter;
  for (const factor::Regression& fit : fits) {
    if (width(fit) > widest) continue;
    scatter += fit.scatter.array();
    counts += fit.counts.array();
  }
  return (scatter > 0).select(scatter / counts, overall.array());
}

// For a full covariance, a feature's noise is what the other features leave of it.
factor::Regression regress_on_others(const factor::Parameters& component,
                                     const factor::Statistics& statistics) {
  const auto [mean, squares] = scatter_of(component, statistics);
  const Vector floor = 1e-12 * statistics.weight * component.variance();
  return {{},
          {},
          unexplained_variance(with_covariance(mean, squares, floor)),
          squares.diagonal(),
          Vector::Constant(mean.size(), statistics.weight)};
}

// For each feature, the largest quiet share that leaves a component its width. Chance alone takes
// the variance of m rows below 10^(-8 / (m - 1)) of the usual one about once in 3,000 times.
Eigen::ArrayXd share_that_spares(const factor::Regression& fit, const Vector& within,
                                 double row_weight) {
  const Eigen::ArrayXd rows = fit.counts / row_weight;
  const Eigen::ArrayXd squares = fit.scatter.array() / (row_weight * within.array());
  const auto is_tight =
      rows > kTellingRows && squares > 0 && (squares / rows).log10() * (rows - 1) < -8;
  return is_tight.select(kMostWidening * squares, 1.0);
}

}  // namespace

Prior estimate_prior(double strength, double row_weight, const Vector& variance, bool is_full,
                     bool spares_tight, const Parameters& parameters,
                     const std::vector<factor::Statistics>& statistics,
                     const std::vector<Vector>& blurs) {
  std::vector<factor::Regression> fits, unblurred;
  for (Index k = 0; k < parameters.size(); ++k) {
    if (statistics[k].weight == 0) continue;
    factor::Regression& fit = fits.emplace_back(
        (is_full ? regress_on_others : factor::regress)(parameters.components[k], statistics[k]));
    fit.loadings = {};
    // What is left of a constant is the rounding of its sums, or of its centring.
    const Vector own = is_full ? Vector(statistics[k].weight * parameters.components[k].variance())
                               : statistics[k].squares;
    const Vector rounding = 1e-12 * own + 1e-28 * statistics[k].weight * variance;
    fit.scatter = (fit.scatter.array() > rounding.array()).select(fit.scatter, 0.0);
    fit.residual = fit.residual.cwiseMin(fit.scatter);
    // The wide blur of a distant tie says nothing of the other components' scale.
    Vector& bare = unblurred.emplace_back(fit).scatter;
    if (blurs[k].size() > 0)
      bare = ((bare - blurs[k]).array() > rounding.array()).select(bare - blurs[k], 0.0);
  }
  const Vector within = variance_within(unblurred, variance);

  // Copies of one row say nothing of the noise, nor do rows so few that the factors fit them.
  const double spent = row_weight * (parameters.factors() + 1);
  Weighted shares;
  Eigen::ArrayXd most = Eigen::ArrayXd::Ones(within.size());
  for (const factor::Regression& fit : fits) {
    const double weight = fit.counts.maxCoeff();
    const Vector noise = fit.residual.cwiseQuotient(fit.counts.cwiseMax(1e-300));
    const double share = relative_mean(noise, within) * weight / (weight - spent);
    if (weight > spent + 1.5 * row_weight && share > 1e-10) shares.emplace_back(share, weight);
    if (!spares_tight) continue;
    most = most.min(share_that_spares(fit, within, row_weight));
    // A component may also be thin across its factors, with no one feature tight.
    if (weight > 2 * spent + kTellingRows * row_weight && share > 1e-10)
      most = most.min(kMostWidening * share * (weight - spent) / row_weight);
  }
  return {strength, within, most.min(weighted_quantile(shares, kQuietRows, 1))};
}

}  // namespace loadstone::mixture
