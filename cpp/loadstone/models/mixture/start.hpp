// The first parameters of a search.

#pragma once

#include "loadstone/models/mixture/em.hpp"

namespace loadstone::mixture {

struct Shape {
  Index factors;
  double degrees_of_freedom;
};

// Components at k-means centres, with the features' variances as noise and no factors.
Parameters kmeans_guide(const Table& table, const Problem& problem, Index count, Random& random);

// The guide labels the rows, and its components get random loadings, or full covariances. The
// statistics are those of the labels.
State start_from(Parameters guide, const Table& table, const Problem& problem, Shape shape,
                 Random& random);

}  // namespace loadstone::mixture
