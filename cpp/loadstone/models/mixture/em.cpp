#include "loadstone/models/mixture/em.hpp"

#include "loadstone/models/mixture/full.hpp"

namespace loadstone::mixture {

double State::unearned(Index k) const {
  const double weight = statistics.components[k].weight;
  const double rows = weight / em.problem->row_weight, q = parameters.factors();
  const double share = std::clamp((q + 5 - rows) / 3, 0.0, 1.0);
  // A covariance that all share cannot be fitted to a few rows.
  if (em.problem->is_full && em.problem->noise != Noise::diagonal) return 0;
  if (weight == 0 || (share == 0 && !em.problem->on_sample)) return 0;
  const factor::Parameters& own = parameters.components[k];
  const Eigen::ArrayXd noise = em.problem->is_full ? unexplained_variance(own) : own.noise_variance;
  const auto per_cell = (em.problem->prior.within.array() / noise).max(1.0).log() + 1;
  const double most = 0.5 * weight * (noise > 0).select(per_cell, 0.0).sum();
  if (!em.problem->on_sample) return share * most;
  // The sample stands in for other rows, so AIC's correction for small samples applies as well.
  const double optimism = (noise > 0).count() * (q + 2) * (q + 3) / std::max(rows - q - 3, 1e-9);
  return std::min(most, em.problem->row_weight * optimism / (em.problem->is_full ? 2 : 1));
}

double State::merit() const {
  double total = 0;
  for (Index k = 0; k < parameters.size(); ++k) total += unearned(k);
  return objective() - total / statistics.weight;
}

}  // namespace loadstone::mixture
