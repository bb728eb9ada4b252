#include "loadstone/mixture/prior.hpp"

namespace loadstone::mixture {

double Prior::log_density(const Parameters& parameters, Noise noise) const {
  const Eigen::ArrayXd squares = pseudo_squares();
  double total = 0;
  for (Index k : parameters.occupied()) {
    const auto psi = parameters.components[k].noise_variance.array();
    total -= 0.5 * (squares / psi.max(std::numeric_limits<double>::min())).sum();
    if (noise == Noise::shared || noise == Noise::held) break;
  }
  return total;
}

Prior estimate_prior(double strength, const Vector& variance, const Parameters& parameters,
                     const std::vector<factor::Statistics>& statistics) {
  constexpr double kQuietRows = 0.1, kRounding = 1e-14;
  Eigen::ArrayXd scatter = Eigen::ArrayXd::Zero(variance.size()), counts = scatter;
  std::vector<std::pair<Vector, double>> noises;
  for (Index k = 0; k < parameters.size(); ++k) {
    if (statistics[k].weight == 0) continue;
    const factor::Regression regression = regress(parameters.components[k], statistics[k]);
    scatter += regression.scatter.array();
    counts += regression.counts.array();
    noises.emplace_back(regression.residual / statistics[k].weight, statistics[k].weight);
  }
  // A feature that is constant in every component has no scale of its own there.
  const auto overall = variance.array();
  Prior prior{strength, (scatter > kRounding * counts * overall).select(scatter / counts, overall)};

  const auto within = prior.within.array();
  const Vector average = (within > 0).select(within.inverse(), 0.0) / (within > 0).count();
  std::vector<std::pair<double, double>> shares;
  double total = 0;
  for (const auto& [noise, weight] : noises) {
    const double share = noise.dot(average);
    if (share < 1e-10) continue;  // copies of one row say nothing of the noise
    shares.emplace_back(share, weight);
    total += weight;
  }
  std::sort(shares.begin(), shares.end());
  double below = 0;
  for (const auto& [share, weight] : shares) {
    prior.quiet_share = share;
    if ((below += weight) >= kQuietRows * total) break;
  }
  return prior;
}

}  // namespace loadstone::mixture
