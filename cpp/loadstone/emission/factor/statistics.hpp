// What EM needs of weighted rows, for one factor model.
//
// Let d = x - mean, let g be the whitened factors, and z = (1, g). A row counts with weight r, and
// enters sums of squares with weight w, which differs from r only under heavy tails.
//
// With holes, each feature needs sum(w E[z z']) over the rows in which it is observed. A row adds
// its term to the sum over all rows, and then corrects only the features that its pattern lists.

#pragma once

#include "loadstone/emission/factor/posterior.hpp"

namespace loadstone::factor {

struct Statistics {
  struct Scratch {
    Matrix deviations, factors, weighted, terms;
    Lanes covariance, packed;
    Indices chosen;
    bool is_second_enough = false;  // if so, only its upper triangle is sure to be summed
  };

  // Adds the rows of positive weight r. `offset` is the mean, less the centre of the rows.
  void add(const RowLanes& rows, const Vector& offset, const Inference& inference, const Lane& r,
           const Lane& w, Scratch& scratch);
  // Ends a pass over one table. Until then, sparse rows leave out their background, and `cross` is
  // transposed and padded.
  void finish(const Reading& reading, const Vector& offset);
  void fields(Archive& archive) { archive(weight, cross, second, squares, adjustments); }
  void operator+=(const Statistics& other);
  bool has_holes() const { return adjustments.size() > 0; }

  double weight = 0;  // sum(r). While it is zero, the rest are empty.
  Matrix cross;       // sum(w d E[z]')
  Matrix second;      // sum(w E[z z'])
  Vector squares;     // sum(w d^2)
  // Feature j's own packed `second`, followed by its `weight`, is the common one, plus column j
  // here, less the last column. Empty until a row has holes.
  Matrix adjustments;

 private:
  void add_entries(const RowLanes& rows, const Vector& offset, const Inference& inference,
                   const Lane& w);
};

}  // namespace loadstone::factor
