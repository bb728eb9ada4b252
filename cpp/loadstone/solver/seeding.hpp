// First centres, for a model that shares its rows among components.
//
// The points are columns, and so are the centres. If too few points differ, some centres repeat.

#pragma once

#include "loadstone/base/random.hpp"

namespace loadstone {

// Greedy k-means++ (Arthur and Vassilvitskii): the best of a few draws for each centre.
Matrix kmeans_plus_plus(const Matrix& points, const Vector& weights, Index count, Random& random);

// The best of some attempts at that, each followed by some of Lloyd's steps.
Matrix rough_kmeans(const Matrix& points, const Vector& weights, Index count, Index attempts,
                    Index steps, Random& random);

}  // namespace loadstone
