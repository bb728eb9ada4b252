// What cutting each cluster in two would save.
//
// The mixture's splits judge a few hundred rows, which do not show a small cluster that lies close
// beside a large one. A cut by plain 2-means is cheap enough to see thousands.

#pragma once

#include "loadstone/models/kmeans/nearest.hpp"

namespace loadstone::kmeans {

struct Halves {
  Matrix points;      // p x 2
  double saving = 0;  // of inertia, for each unit of the cluster's weight
};

// One for each cluster. The rows must have positive weights.
std::vector<Halves> halve_clusters(const Table& rows, const Centres& centres, Random& random);

}  // namespace loadstone::kmeans
