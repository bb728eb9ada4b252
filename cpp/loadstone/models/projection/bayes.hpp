// Factor analysis by variational Bayes.
//
// The loadings of factor k are N(0, 1 / alpha_k) or, with a spike, zero but for a share pi_k. The
// posterior is taken to factorise between loadings and rows; alpha, pi and the noise maximise the
// bound. With Omega = sum_j Cov(l_j) / psi_j, the rows' part is the E-step of an ordinary model
// whose factors have the precision I + Omega, so that per row
//
//     bound = log-likelihood of that model - log det(I + Omega) / 2 - KL(loadings) / n.
//
// After each step the factors are rescaled and, without a spike, rotated to the best bound, which
// EM alone would take thousands of steps to do. A factor is dropped if that raises the bound.

#pragma once

#include "loadstone/models/projection/principal.hpp"

namespace loadstone::projection {

struct BayesOptions {
  std::optional<Index> most_factors;  // as many as factor analysis takes if not given
  bool spike = false;
  bool isotropic = false;  // the data must then have a common scale
  StoppingRule rule;
};

struct BayesFit : Fit {
  std::vector<double> bounds;
  Matrix inclusion;  // the probability that each loading is not zero
  bool has_factors;  // false if even the one factor that is always kept is switched off
};

BayesFit fit_bayes(ScaledData& data, const BayesOptions& options, Random random,
                   const Monitor<BayesFit>& monitor = {});

}  // namespace loadstone::projection
