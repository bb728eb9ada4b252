// What extremes.cpp, isolated.cpp and totals.cpp share.

#pragma once

#include "loadstone/data/extremes.hpp"
#include "loadstone/data/passes.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {

constexpr int kKept = Extremes::kKept;
constexpr Index kRowsAtOnce = 256, kColumnsAtOnce = 32;
constexpr double kLongestScale = 10;  // from 0 to 10

using Cells = Eigen::Ref<const Vector>;

inline bool is_whole(double value) { return value == std::floor(value); }

// Reads a tile of rows column by column. Rows of next to no weight read as blank.
class ColumnReader {
 public:
  explicit ColumnReader(const Table& table)
      : table_(table),
        as_given_(Standardiser::centring(Vector::Zero(table.columns))),
        least_weight_(1e-6 * total_weight(table) / table.rows) {}

  // Calls body(column, cells).
  template <class Body>
  void read(Range rows, Range wanted, Tile& tile, Body&& body) const {
    for (Index index = 0; index < divide_up(wanted.size, kColumnsAtOnce); ++index) {
      Range columns = piece(index, kColumnsAtOnce, wanted.size);
      columns.first += wanted.first;
      auto lanes = tile.shaped(rows.size, columns.size);
      read_lanes(table_, rows, columns, as_given_, lanes);
      for (Index i = 0; table_.weights && i < rows.size; ++i) {
        if (table_.weight(rows.first + i) <= least_weight_) lanes.row(i).setConstant(std::nan(""));
      }
      for (Index j = 0; j < columns.size; ++j) body(columns.first + j, lanes.col(j));
    }
  }

  // Blank cells read as zero.
  Vector column(Range rows, Index j) const {
    Vector result;
    Tile tile;
    read(rows, {j, 1}, tile,
         [&](Index, const Cells& cells) { result = cells.array().isNaN().select(0, cells); });
    return result;
  }

 private:
  const Table& table_;
  Standardiser as_given_;
  double least_weight_;
};

// Whether `row` is the sum of some rows above it. Column `pivot` tells of how many.
TotalRow subtotal_at(const Table& table, const ColumnReader& reader, Index row, Index pivot);

// Tries the two outermost cells of the column with the longest tail. One may be a grand total.
TotalRow find_subtotal(const Table& table, const ColumnReader& reader, const Extremes& extremes);

}  // namespace loadstone
