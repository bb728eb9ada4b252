// Centres for a start: greedy k-means++, and a few of Lloyd's steps; the best of a few tries.

#pragma once

#include "loadstone/base/random.hpp"

namespace loadstone::mixture {

// The points are columns, and so are the centres. If too few points differ, some centres repeat.
Matrix kmeans(const Matrix& points, const Vector& weights, Index count, Random& random);

}  // namespace loadstone::mixture
