// Each row's nearest centre.
//
// The squared distance from a row x to a centre c is summed over the row's observed cells. With
// both measured from an origin among the rows, it comes from one matrix product:
//
//     |x - c|^2 = |x|^2 - 2 x'c + |c|^2,    less c_j^2 for each missing cell j.
//
// That subtracts large numbers where a row lies far from the origin. So where rounding could decide
// between two centres, or spoil a small distance, the differences themselves are summed. A row's
// label thus does not depend on the origin, and of equally near centres the first wins.

#pragma once

#include "loadstone/base/archive.hpp"
#include "loadstone/data/passes.hpp"
#include "loadstone/data/row_lanes.hpp"

namespace loadstone::kmeans {

using Label = std::int32_t;

struct Centres {
  Index count() const { return points.cols(); }
  void fields(Archive& archive) { archive(points, origin); }
  // The squared distance that rounding alone can put between equal rows and their mean.
  double rounding() const {
    constexpr double kLastDigits = 16 * kEpsilon;
    return kLastDigits * kLastDigits * points.colwise().squaredNorm().maxCoeff();
  }

  Matrix points;  // p x K
  Vector origin;  // as sparing_centre gives it, so that sparse rows stay sparse
};

// Up to kLanes rows, and what was found for them. Each thread has its own.
struct Neighbours {
  bool is_sparse = false;
  Matrix cells;                           // p x kLanes, less the origin; a hole is zero
  std::array<SparseRow, kLanes> entries;  // in place of those, for a sparse table
  std::array<Indices, kLanes> holes;      // the missing columns of each row
  Lane lengths;                           // |x|^2
  Lanes partial;                          // |x - c|^2 - |x|^2, for each centre
  std::array<Label, kLanes> labels;
  Lane nearest;  // the squared distance to that centre
  // The next centre is at least this much further away, in plain distance. It is zero for a tie.
  Lane lead;

  Lanes lanes;  // scratch
  Vector row;   // scratch
};

// It refers to the table and the centres. Threads share it.
class NearestCentres {
 public:
  NearestCentres(const Table& table, const Centres& centres);

  Blocking blocking(double sum_size = 0) const {
    return {kLanes, 2.0 * centres_.count(), sum_size};
  }
  // Throws NotFinite.
  void find(RowIndices rows, Neighbours& found) const;
  // After `find`: from the i-th of those rows to centre k, right to about nine digits.
  double squared_distance(RowIndices rows, Index i, Index k, Neighbours& found) const;

 private:
  void multiply_dense(RowIndices rows, Neighbours& found) const;
  void multiply_sparse(RowIndices rows, Neighbours& found) const;
  void break_tie(Index row, Index i, double limit, Neighbours& found) const;
  void read_as_given(Index row, Vector& cells) const;
  double summed_squares(const Vector& cells, Index k) const;

  const Table& table_;
  const Centres& centres_;
  Standardiser centring_, as_given_;
  std::optional<SparseReader> sparse_;
  Matrix doubled_;  // -2 c, with a row for each centre, padded with zeros
  Vector lengths_;  // |c|^2, padded too
};

}  // namespace loadstone::kmeans
