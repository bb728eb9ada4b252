// Values that many rows share, and the width that each stands for.
//
// A component that settles on rows which tie in a column (blank pixels, a flag, a Likert answer)
// would gain likelihood without limit. So a tied cell is read as a small cloud about its value
// (blur.hpp), just so wide that the tie is no denser than the cells around it. For a value that has
// a share s of its column, take the nearest other cells that make up that share too. The cloud's
// variance is a tenth of their mean squared distance. On a grid of step h that is h^2 / 10, close
// to the h^2 / 12 of rounding. It has no units, and cells that tie with no others get none.

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone::emission {

// A cell's variance is its column's `grid`, plus the `extra` of its value if that is listed.
struct Ties {
  static Ties none(Index p) { return {Vector::Zero(p), Matrix(0, p), Matrix(0, p)}; }

  bool any() const { return values.rows() > 0 || grid.any(); }
  // The number of values that a column lists.
  Index listed(Index j) const { return (extra.col(j).array() > 0).count(); }
  // Zero for a hole.
  double variance(Index j, double cell) const;
  void fields(Archive& archive) { archive(grid, values, extra); }

  Vector grid;
  Matrix values, extra;  // a column for each feature; unused entries come last, with no extra
};

struct MeasuredTies {
  Ties ties;
  Vector mean_variance;  // over each column's observed cells
};

// `sample` has rows of the source, and shows which of the `columns` have ties. If any has, one pass
// counts its values in all the rows.
MeasuredTies measure_ties(const Source& source, const Table& sample, const Indices& columns,
                          double row_weight);

// Adds the ties of `columns` that were constant in earlier rows of this weight, and vary in `rows`.
void add_new_ties(Ties& ties, const Source& rows, const Indices& columns, const Vector& constants,
                  double weight);

}  // namespace loadstone::emission
