#include "loadstone/data/row_lanes.hpp"

#include "loadstone/linalg/products.hpp"

namespace loadstone {
namespace {

// Without a branch, which random holes would defeat.
template <bool Missing>
Index list_columns(const double* cells, Index p, std::vector<std::int32_t>& columns) {
  columns.resize(p);
  std::int32_t* next = columns.data();
  for (std::int32_t j = 0; j < p; ++j) {
    *next = j;
    next += std::isnan(cells[j]) == Missing;
  }
  return next - columns.data();
}

}  // namespace

void Pattern::find(const double* cells, Index p) {
  Index missing = 0;
  for (Index j = 0; j < p; ++j) missing += std::isnan(cells[j]);
  if (2 * missing > p) return find_observed(cells, p);
  lists_observed = false;
  size = missing == 0 ? 0 : list_columns<true>(cells, p, columns);
}

void Pattern::find_observed(const double* cells, Index p) {
  lists_observed = true;
  size = list_columns<false>(cells, p, columns);
}

bool Pattern::operator==(const Pattern& other) const {
  return size == other.size && lists_observed == other.lists_observed &&
         std::equal(begin(), end(), other.begin());
}

void RowLanes::read(const Table& table, Rows rows, const Standardiser& standardiser) {
  size = rows.size;
  has_holes = false;
  cells.resize(kLanes, table.columns);
  if (size < kLanes) cells.setZero();
  read_lanes(table, rows, {0, table.columns}, standardiser, cells.topRows(size));
}

void RowLanes::find_holes() {
  if (!holds_nan()) return;
  by_row.resize(cells.cols(), kLanes);
  transpose(by_row, cells);
  list_holes();
}

void RowLanes::read_both_ways(const Table& table, Rows rows, const Standardiser& standardiser) {
  by_row.resize(table.columns, kLanes);
  if (table.stored_by_rows()) {
    size = rows.size;
    has_holes = false;
    cells.resize(kLanes, table.columns);
    read_block(table, rows, {0, table.columns}, standardiser, by_row.leftCols(size));
    by_row.rightCols(kLanes - size).setZero();
    transpose(cells, by_row);
  } else {
    read(table, rows, standardiser);
    transpose(by_row, cells);
  }
  if (holds_nan()) list_holes();
}

void RowLanes::list_holes() {
  has_holes = true;
  for (Index i = 0; i < size; ++i) {
    patterns[i].find(by_row.col(i).data(), by_row.rows());
    repeats[i] = i > 0 && patterns[i] == patterns[i - 1];
  }
}

void RowLanes::require_finite(const Lane& results) const {
  if (std::isfinite(results.head(size).sum())) return;
  Index largest;
  cells.array().isNaN().select(0.0, cells.array().abs()).colwise().maxCoeff().maxCoeff(&largest);
  throw NotFinite(largest);
}

}  // namespace loadstone
