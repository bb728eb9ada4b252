// What the choice of the number of factors needs of the rows besides their moments: the rows that
// lie farthest out, and the values of coarse columns. One pass gives all three.

#pragma once

#include "loadstone/data/moments.hpp"
#include "loadstone/models/factor/coarse_columns.hpp"

namespace loadstone::factor {

struct RowDetails {
  void operator+=(const RowDetails& other);
  void fields(Archive& archive) { archive(moments, far_rows, far_weights, tallies); }

  Moments moments;
  // A column for each of a few hundred rows: those that are longest once standardised.
  Matrix far_rows;
  Vector far_weights;
  std::vector<Tally> tallies;  // empty if the columns are too many for their covariance
};

// The share of cells that equal the same cell of the row before. `rows` has a column for each row.
inline double tied_share(const Matrix& rows) {
  const Index pairs = rows.cols() - 1;
  const Index ties = (rows.leftCols(pairs).array() == rows.rightCols(pairs).array()).count();
  return 1.0 * ties / std::max<Index>(pairs * rows.rows(), 1);
}

// Returns nothing as soon as a cell turns out not to be finite.
std::optional<RowDetails> details_if_complete(const Source& source, Second second,
                                              Precision precision = Precision::full);

}  // namespace loadstone::factor
