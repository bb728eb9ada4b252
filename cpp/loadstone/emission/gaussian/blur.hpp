// Tied cells as clouds, in a pass of EM.
//
// Let a row's cells have independent noise e of variances D (ties.hpp). In the objective, each
// component's log density is replaced by its mean over e, which adds to the squared distance
//
//     E[e' Sigma^-1 e] = sum over j of D_j (Sigma^-1)_jj.
//
// Nothing is drawn. The noise moves the whitened factors by R' e, for R = Posterior::regression(),
// so with B = diag(sum(w D)) the statistics gain B in the squares, B R in the cross products and
// R' B R in the factors' second moments. The ordinary M-step then raises this objective.
//
// A hole has no noise. The other cells of its row keep the complete row's Sigma^-1 and R. That
// charges them a little more than their own would, and costs no work for each pattern.

#pragma once

#include "loadstone/emission/factor/statistics.hpp"
#include "loadstone/emission/gaussian/ties.hpp"

namespace loadstone::emission {

// D for a block of rows.
struct BlurredRows {
  Lanes variances;  // of the columns that have ties
  // For sparse rows instead, how far each stored cell's is from that of an absent one.
  std::array<std::vector<double>, kLanes> changes;
};

class Blur {
 public:
  Blur(const Ties& ties, const Reading& reading, Index components);

  // Must come before component k is used below.
  void prepare(Index k, const factor::Parameters& component, const factor::Posterior& posterior);

  void read(const RowLanes& rows, BlurredRows& blurred) const;
  // What the noise adds to the rows' squared distances from component k.
  Lane distances(Index k, const RowLanes& rows, const BlurredRows& blurred) const;
  // Adds to a component's sum(w D), which may start empty.
  void add(const RowLanes& rows, const BlurredRows& blurred, const Lane& w, Vector& sum) const;
  // Adds the noise to statistics that are finished. The sum then has an entry for every feature.
  void finish(Vector& sum, const factor::Posterior& posterior,
              factor::Statistics& statistics) const;

 private:
  Ties ties_;          // with the values as they are read
  Indices columns_;    // those that have ties, or all of a sparse table
  Indices listed_;     // the number of values for each of those
  Vector absent_;      // D of the cells that a sparse row does not store
  Matrix precisions_;  // for each component, the diagonal of Sigma^-1 in those columns
  Vector absent_distances_;
};

}  // namespace loadstone::emission
