#include "loadstone/models/mixture/em.hpp"

namespace loadstone::mixture {

Mixture Em::update(const Mixture& mixture, const Statistics& statistics) const {
  // A component with less than this share of a row is vacated.
  constexpr double kVanishingRows = 1e-9;
  const auto sizes = statistics.sizes.array();
  Mixture next{(sizes > kVanishingRows * problem->row_weight).select(sizes, 0.0), mixture.emission};
  next.emission->update(*statistics.sums, next.occupied());
  next.weights /= next.weights.sum();
  return next;
}

void Em::apply_prior(const Mixture& mixture, Statistics& statistics) const {
  statistics.evaluation.objective =
      statistics.evaluation.log_likelihood - statistics.penalty +
      mixture.emission->log_prior(mixture.occupied()) / statistics.weight;
}

double State::optimism(Index k) const {
  return mixture.emission->optimism(k, statistics.sizes[k], em.problem->on_sample);
}

double State::merit() const {
  double total = 0;
  for (Index k = 0; k < mixture.size(); ++k) total += optimism(k);
  return objective() - total / statistics.weight;
}

}  // namespace loadstone::mixture
