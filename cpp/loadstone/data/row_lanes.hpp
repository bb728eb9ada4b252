// A vector's worth of rows, and where their holes are.

#pragma once

#include <array>
#include <cstdint>

#include "loadstone/data/table.hpp"
#include "loadstone/linalg/lanes.hpp"

namespace loadstone {

// A row's holes, as the shorter of two lists: its missing columns, or its observed ones.
struct Pattern {
  // From p cells, of which the holes are NaN.
  void find(const double* cells, Index p);
  void find_observed(const double* cells, Index p);
  bool is_complete() const { return size == 0 && !lists_observed; }
  bool operator==(const Pattern& other) const;

  const std::int32_t* begin() const { return columns.data(); }
  const std::int32_t* end() const { return columns.data() + size; }

  std::vector<std::int32_t> columns;  // the first `size` count
  Index size = 0;
  bool lists_observed = false;
};

inline Lane weights_of(const Table& table, Rows rows) {
  Lane weights = Lane::Zero();
  for (Index i = 0; i < rows.size; ++i) weights[i] = table.weight(rows[i]);
  return weights;
}

// Up to kLanes rows of a table, less a centre. Unused lanes hold zeros, and holes NaN.
struct RowLanes {
  // Fills `cells` alone, and does not look for holes.
  void read(const Table& table, Rows rows, const Standardiser& standardiser);
  // Then does look. If there are any, it fills the rest too.
  void find_holes();
  // Fills everything.
  void read_both_ways(const Table& table, Rows rows, const Standardiser& standardiser);
  // Throws NotFinite if any row's result is not finite, and blames the largest cell.
  void require_finite(const Lane& results) const;

  Lanes cells;    // kLanes x p
  Matrix by_row;  // p x kLanes
  Index size = 0;
  bool has_holes = false;
  std::array<Pattern, kLanes> patterns;  // if it has holes
  std::array<bool, kLanes> repeats{};    // whether a pattern is that of the row before

 private:
  bool holds_nan() const { return std::isnan(cells.sum()); }
  void list_holes();
};

}  // namespace loadstone
