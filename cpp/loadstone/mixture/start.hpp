// The first parameters of a search.

#pragma once

#include "loadstone/mixture/em.hpp"

namespace loadstone::mixture {

struct Shape {
  Index components;
  Index factors;
  double degrees_of_freedom;
};

// Components at k-means centres, with the features' variances as noise and random loadings. Each
// row is labelled with its nearest centre, and the statistics are those of the labels.
State start_from_kmeans(const Table& table, const Problem& problem, Shape shape, Random& random);

}  // namespace loadstone::mixture
