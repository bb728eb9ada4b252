// The user's array, read in place, a block at a time.
//
// Only this and sparse.hpp know about element types and strides. Everything above them sees
// values from which a centre has been subtracted, so no product is ever taken of values with a
// large offset. They are doubles, or floats that were rounded after that subtraction.

#pragma once

#include <memory>
#include <stdexcept>

#include "loadstone/base/random.hpp"
#include "loadstone/base/types.hpp"
#include "loadstone/kernels/lookahead.hpp"

namespace loadstone {

enum class Element { f64, f32, f16, i8, i16, i32, i64, u8, u16, u32, u64 };

// A view. It keeps the cells and weights alive only if it has an `owner`.
struct Table {
  const void* cells = nullptr;
  Element element = Element::f64;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;  // in elements
  Index column_stride = 0;
  const double* weights = nullptr;  // one for each row of `cells`; null means ones
  // If set, row i of the table is row (*selection)[i] of `cells`.
  std::shared_ptr<const Indices> selection;

  // If set, the rows form sequences, one after another. It has the first row of each, and then
  // `rows`. See sequences.hpp.
  std::shared_ptr<const Indices> sequence_starts;

  const double* fill = nullptr;  // if set, a NaN reads as its column's entry here

  // If set, the table is in compressed sparse rows, with ascending columns and no strides.
  const void* row_starts = nullptr;
  const void* stored_columns = nullptr;
  bool long_indices = false;  // 64 bits, not 32
  double density = 1;         // the share of cells that are stored

  std::shared_ptr<const void> owner = nullptr;

  bool is_sparse() const { return row_starts; }
  Index source_row(Index row) const { return selection ? (*selection)[row] : row; }
  double weight(Index row) const { return weights ? weights[source_row(row)] : 1.0; }
  bool stored_by_rows() const {
    return rows == 1 || std::abs(column_stride) <= std::abs(row_stride);
  }
  double size() const { return static_cast<double>(rows) * columns; }
  bool holds_bytes() const { return element == Element::i8 || element == Element::u8; }
  bool holds_short_floats() const { return element == Element::f32 || element == Element::f16; }
  // Whether it is dense, and a float holds each of its cells exactly.
  bool fits_floats() const {
    return !is_sparse() && (holds_bytes() || holds_short_floats() || element == Element::i16 ||
                            element == Element::u16);
  }
};

// The numbers of some rows of a table: a range, or a list.
struct RowIndices {
  RowIndices(Range range) : first(range.first), size(range.size) {}
  RowIndices(const Index* rows, Index count) : size(count), list(rows) {}

  Index operator[](Index i) const { return list ? list[i] : first + i; }
  RowIndices some(Range part) const {
    return list ? RowIndices(list + part.first, part.size)
                : RowIndices({first + part.first, part.size});
  }

  Index first = 0;
  Index size;
  const Index* list = nullptr;
};

// Of the arithmetic in a product with the rows.
enum class Precision {
  full,
  single,  // floats, where the table is large enough to gain by them
};

// A cell becomes (x - centre[column]) * scale[column].
struct Standardiser {
  Vector centre;
  Vector scale;

  static Standardiser centring(const Vector& centre) {
    return {centre, Vector::Ones(centre.size())};
  }
};

// Fills `block` (columns x rows): each row of the table is contiguous.
void read_block(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, MatrixRef block);
// Floats are only for a dense table, and not for integers of more than 16 bits.
void read_block(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, RefOf<float> block);

// Fills `lanes` (rows x columns): each feature is contiguous, so a vector holds several rows.
void read_lanes(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, MatrixRef lanes);
void read_lanes(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, RefOf<float> lanes);

// The cells of a block to come, for a product of this many multiplications a cell to fetch. Any
// part that lies outside the table is left out.
Lookahead lookahead(const Table& table, Range rows, Range columns, double products_per_cell);

// Multiplies each row in a block by the square root of its weight.
void apply_root_weights(const Table& table, RowIndices rows, MatrixRef block);

// The table's given rows. Throws std::invalid_argument if that would split a sequence.
Table select_rows(const Table& table, Indices rows);

// A view in which each hole reads as its column's value. It refers to `values`.
inline Table filled(Table table, const Vector& values) {
  table.fill = values.data();
  return table;
}

double total_weight(const Table& table);

// The number of rows of positive weight.
Index counted_rows(const Table& table);

bool has_counted_row(const Table& table);

Vector row_weights(const Table& table);

// A copy, with a column for each row.
Matrix cells_of(const Table& table);

// A view of doubles that are stored row after row. NaN is a missing cell.
Table view_of_rows(const double* cells, Index rows, Index columns);

// The table whose rows are the columns of `cells`.
Table owning_table(Matrix cells, Vector weights);

inline Table copy_table(const Table& table) {
  Table copy = owning_table(cells_of(table), row_weights(table));
  copy.sequence_starts = table.sequence_starts;
  return copy;
}

// The rows of these ascending ranks among those of positive weight.
Table select_ranks(const Table& table, Indices ranks);

// About `count` numbers below `eligible`, spread over them in random runs of `run`.
Indices sample_ranks(Index eligible, Index count, Index run, Random& random);

inline Table sample_rows(const Table& table, Index count, Index run, Random& random) {
  return select_ranks(table, sample_ranks(counted_rows(table), count, run, random));
}

// Throws std::invalid_argument.
inline void require_columns(Index columns, Index features) {
  if (columns != features) {
    throw std::invalid_argument("The model and the rows disagree on the number of features.");
  }
}

// A column holds a value that no model accepts, or its squares are out of range, or it is blank.
struct NotFinite : std::domain_error {
  explicit NotFinite(Index bad_column, bool is_blank = false)
      : std::domain_error("Column " + std::to_string(bad_column) +
                          (is_blank ? " is blank." : " is not finite.")),
        column(bad_column),
        blank(is_blank) {}
  Index column;
  bool blank;
};

}  // namespace loadstone
