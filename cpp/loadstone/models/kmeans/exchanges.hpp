// Many moves of centres at once, on any source, priced without taking a step.
//
// Merging two clusters frees a centre, and by Ward's formula costs at most
//
//     n_a n_b / (n_a + n_b) |c_a - c_b|^2.
//
// The centre goes where it saves more than that: to one half of a cluster (halves.hpp), or to a
// newcomer. Newcomers are grown among the rows that lie farthest from their centres, which finds
// groups that are too small to show in a cut, or to be in a sample at all.

#pragma once

#include "loadstone/models/kmeans/lloyd.hpp"

namespace loadstone::kmeans {

// The rows of positive weight that lie farthest from their centres, and further than rounding
// explains. Their holes hold their centres' values.
struct FarRows {
  FarRows(const Source& source, const Centres& centres, Index most);

  Matrix points;  // a column for each
  Vector weights;
  Vector squared_distances;
};

// Returns whether that lowered the inertia. `sums` belong to the centres, before and after.
bool exchange_centres(const Source& source, Centres& centres, ClusterSums& sums, Random& random);

}  // namespace loadstone::kmeans
