// What fitted centres say of each row.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/source.hpp"
#include "loadstone/models/kmeans/nearest.hpp"

namespace loadstone::kmeans {

// Any of these may be absent.
struct Outputs {
  Label* labels = nullptr;
  Output distances;  // to each centre
};

// Returns the inertia: the weighted sum of squared distances to the nearest centre.
double score_rows(const Table& table, const Centres& centres, const Outputs& outputs = {});

double inertia(const Source& source, const Centres& centres);

// For each row of positive weight, in order, the squared distance to its nearest centre.
std::vector<double> squared_distances(const Source& source, const Centres& centres);

}  // namespace loadstone::kmeans
