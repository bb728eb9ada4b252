// Sparse loadings, under the penalty alpha (r |l| + (1 - r) l^2 / 2) on each, per row.
//
// Factor analysis raises the penalised likelihood by EM. Sparse PCA lowers half the squared error
// of x - L f, over scores f = B' x of at most unit variance; their step needs only the covariance
// too. Both then update the loadings by coordinate descent.
//
// The path starts from the varimax loadings, with a small penalty that rises. The lasso's shrinkage
// would make BIC keep too many loadings, so each set of them is judged by its fit with no penalty.
// Factor analysis returns that fit too, since with many features the penalty shrinks every loading
// several times over, and so spoils the communalities.

#pragma once

#include "loadstone/models/projection/principal.hpp"

namespace loadstone::projection {

struct LassoOptions {
  std::optional<Index> factors;  // as many as factor analysis takes if not given
  std::optional<double> alpha;   // by BIC if not given
  double l1_ratio = 1;
  double min_uniqueness = 0.005;
  StoppingRule rule;
};

struct LassoFit : Fit {
  double alpha = 0;
  Matrix path;  // a row for each alpha: that, the number of loadings, and BIC less its lowest
};

LassoFit fit_sparse_factors(ScaledData& data, const LassoOptions& options, Random random,
                            const Monitor<LassoFit>& monitor = {});

// Of complete rows. The tolerance is relative, and `summary` holds minus the penalised error.
// There are no more components than the rows have dimensions.
LassoFit fit_sparse_components(ScaledData& data, const LassoOptions& options, Random random,
                               const Monitor<LassoFit>& monitor = {});

}  // namespace loadstone::projection
