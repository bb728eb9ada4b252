// The stored cells of a sparse table's rows, for work that follows their number.
//
// A centred sparse row is a dense background, the same for every row, plus a few entries. Sums over
// the background are taken once. That subtracts large numbers only where a column lies far from
// zero, so such columns are listed: every row gives them in full, and they have no background.
// Nearly all of their cells are stored anyway.

#pragma once

#include <cstdint>

#include "loadstone/data/table.hpp"

namespace loadstone {

struct SparseRow {
  std::vector<std::int32_t> columns;  // the first `size` count; the listed ones come first
  std::vector<double> values;
  Index size = 0;
};

class SparseReader {
 public:
  // It refers to the table.
  SparseReader(const Table& table, Indices listed);
  // Lists the columns whose centre is not zero, and subtracts it.
  static SparseReader centring(const Table& table, const Vector& centre);

  void read(Index row, SparseRow& into) const;

 private:
  const Table& table_;
  Indices listed_;
  Vector centres_;                    // of the listed columns
  std::vector<std::int32_t> places_;  // of each column in the list, or -1
};

// A centre that loses few digits and lists few columns: zero, but for means that lie far from it.
inline Vector sparing_centre(const Vector& mean, const Vector& variance) {
  return (mean.array().square() > 1e3 * variance.array()).select(mean, 0.0);
}

// These two need matrices, and vectors, whose height is a padded one.
Index padded_height(Index height);

// sum += matrix[:, columns] @ values
void add_gathered(double* sum, const Matrix& matrix, const std::int32_t* columns,
                  const double* values, Index count);

// matrix[:, columns] += outer(vector, values)
void add_scattered(Matrix& matrix, const double* vector, const std::int32_t* columns,
                   const double* values, Index count);

}  // namespace loadstone
