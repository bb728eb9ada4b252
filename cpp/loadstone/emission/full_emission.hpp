// Gaussian components with any covariance, each their own or one for all.
//
// A covariance is kept as L L' + Psi, where Psi is 1 / (2 p) of each feature's variance given the
// others, and L is upper triangular and of full rank. The g of factor/posterior.hpp is then an
// invertible map of a complete row, E[g | x] = M^-1 (x - mean), and Cov[g | x] = I. So the scatter
// of the rows, completed if they have holes, is M (sum(w E[g g']) - sum(w) I) M'. That is all that
// the M-step needs, and a pass sums nothing else.

#pragma once

#include "loadstone/emission/gaussian/gaussian.hpp"

namespace loadstone::emission {

class FullEmission final : public GaussianEmission {
 public:
  std::unique_ptr<Evaluator> evaluator(const Table& table, const Indices& active,
                                       Precision precision) const override;
  void update(const Statistics& statistics, const Indices& active) override;
  Boxed<Emission> copies_of(Index k, Index count) const override;
  Index rows_wanted() const override { return 100 + 6 * features(); }
  double optimism(Index k, double weight, bool on_sample) const override;

  void start(Index factors, Random& random) override;
  void conform(Random& random) override;

 private:
  double parameters_per_feature() const override { return (features() + 2) / 2.0; }
  Vector noise_of(Index k) const override;
  ComponentFit fit_of(Index k, const factor::Statistics& statistics) const override;
};

}  // namespace loadstone::emission
