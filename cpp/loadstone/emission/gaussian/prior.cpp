#include "loadstone/emission/gaussian/prior.hpp"

namespace loadstone::emission {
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

Prior prior_from(std::vector<ComponentFit> components, double strength, double row_weight,
                 const Vector& variance, Index factors, bool spares_tight) {
  std::vector<factor::Regression> fits, unblurred;
  for (auto& [regression, rounding, blur] : components) {
    factor::Regression& fit = fits.emplace_back(std::move(regression));
    fit.scatter = (fit.scatter.array() > rounding.array()).select(fit.scatter, 0.0);
    fit.residual = fit.residual.cwiseMin(fit.scatter);
    // The wide blur of a distant tie says nothing of the other components' scale.
    Vector& bare = unblurred.emplace_back(fit).scatter;
    if (blur.size() > 0) bare = ((bare - blur).array() > rounding.array()).select(bare - blur, 0.0);
  }
  const Vector within = variance_within(unblurred, variance);

  // Copies of one row say nothing of the noise, nor do rows so few that the factors fit them.
  const double spent = row_weight * (factors + 1);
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

}  // namespace loadstone::emission
