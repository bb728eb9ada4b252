// Components that are factor models, with Gaussian or Student's t tails. With no factors, their
// covariances are diagonal or spherical.
//
// Each is fitted to its weighted rows as in factor/regression.hpp. The M-step adds the pooling of
// the noise, its prior, and the degrees of freedom. Under heavy tails it also frees the mean a of
// the scales u, and divides the covariances by it; without that, scale and u would trade places at
// the slow rate p / (nu + p).
//
// If some columns have few observed cells, each component has the penalty of factor/shrinkage.hpp.
// Freeing a, or the factors' covariance, would change that penalty, so the steps are then plain EM,
// unless those columns far outnumber the rows.

#pragma once

#include "loadstone/emission/gaussian/gaussian.hpp"

namespace loadstone::emission {

class FactorEmission final : public GaussianEmission {
 public:
  std::unique_ptr<Evaluator> evaluator(const Table& table, const Indices& active,
                                       Precision precision) const override;
  void update(const Statistics& statistics, const Indices& active) override;
  Boxed<Emission> copies_of(Index k, Index count) const override;
  double log_prior(const Indices& active) const override;
  // Thirty rows for each parameter of a feature.
  Index rows_wanted() const override { return 30 * (factors() + 2); }

  void start(Index factors, Random& random) override;
  void conform(Random& random) override;
  void orient() override;

 private:
  double parameters_per_feature() const override { return factors() + 2; }
  Vector noise_of(Index k) const override { return components[k].noise_variance; }
  ComponentFit fit_of(Index k, const factor::Statistics& statistics) const override;
};

}  // namespace loadstone::emission
