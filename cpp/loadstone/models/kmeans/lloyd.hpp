// Lloyd's steps on all the rows: each row goes to its nearest centre, and each centre to the mean
// of its rows' observed cells.
//
// Beside each part stay its labels, its sums, and for each row the lead of its centre over the
// next. When the centres move, a lead shrinks by at most the move of the row's centre plus the
// largest move of another (Hamerly, 2010). Only rows whose lead is used up are looked at again, and
// only those that change sides touch the sums. So after the first, a pass costs little.

#pragma once

#include "loadstone/data/source.hpp"
#include "loadstone/models/kmeans/nearest.hpp"

namespace loadstone::kmeans {

// Weighted sums over each cluster's rows, which are measured from the origin.
struct ClusterSums {
  void operator+=(const ClusterSums& more);
  void fields(Archive& archive) { archive(rows, weights, cells, missing, squares, farthest); }

  // The weights, with exact zeros for empty clusters.
  Vector sizes() const { return (rows.array() > 0).select(weights, 0.0); }
  // A centre keeps the entries for which its rows have no observed cell.
  Matrix means(const Centres& centres) const;
  // Of the observed cells about their columns' means.
  double pooled_variance() const;
  // Of these clusters about these centres. It is as exact as `squares`, and no more.
  double inertia(const Centres& centres) const;

  Vector rows;  // the count of those of positive weight that are not blank
  Vector weights;
  Matrix cells;        // p x K
  Matrix missing;      // the weight of the holes, p x K; empty if there are none
  double squares = 0;  // of all the cells
  // The largest squared distance to a nearest centre, among the rows that the pass looked at.
  double farthest = 0;
};

// One pass. Throws NotFinite.
ClusterSums sum_clusters(const Source& source, const Centres& centres);

// From the sums about these centres, or by a pass if they have lost too many digits.
double inertia(const Source& source, const Centres& centres, const ClusterSums& sums);

// Of every row. It costs next to nothing after a pass with the same centres.
std::vector<Label> labels_of(const Source& source, const Centres& centres);

}  // namespace loadstone::kmeans
