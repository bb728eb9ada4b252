// Starts for the relatives of factor analysis, and factor models whose noise is the same within
// groups of columns.

#pragma once

#include "loadstone/models/projection/axes.hpp"
#include "loadstone/models/projection/scaled_data.hpp"

namespace loadstone::projection {

// Probabilistic PCA on roughly the leading axes. No factor is quite without loadings.
Parameters principal_start(ScaledData& data, Index factors, Random random);

// Loadings by maximum likelihood.
Parameters factor_start(ScaledData& data, Index factors, Random random);

// A rough maximum for the factors that stand out in the correlations, with `spare` further ones
// along what those leave. There are no more than `most` in all, which is at most the data's size.
Parameters generous_start(ScaledData& data, Index spare, Index most, Random random);

// The varimax rotation, as a matrix to multiply the loadings by.
Matrix varimax_axes(const Matrix& loadings, Random& random);

struct Fit {
  Parameters parameters;
  Convergence summary;
};

// By parameter-expanded EM. `groups` has a number for each column of the data.
Fit fit_pooled(ScaledData& data, Index factors, const Indices& groups, const StoppingRule& rule,
               Random random, const Monitor<Fit>& monitor = {});

}  // namespace loadstone::projection
