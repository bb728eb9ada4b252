// A table's arrays by their types, for the two readers.

#pragma once

#include <cstdint>

#include "loadstone/data/table.hpp"

namespace loadstone {

template <class Body>
void with_cells(const Table& table, Body&& body) {
  switch (table.element) {
    case Element::f64:
      return body(static_cast<const double*>(table.cells));
    case Element::f32:
      return body(static_cast<const float*>(table.cells));
    case Element::f16:
      return body(static_cast<const Eigen::half*>(table.cells));
    case Element::i8:
      return body(static_cast<const std::int8_t*>(table.cells));
    case Element::i16:
      return body(static_cast<const std::int16_t*>(table.cells));
    case Element::i32:
      return body(static_cast<const std::int32_t*>(table.cells));
    case Element::i64:
      return body(static_cast<const std::int64_t*>(table.cells));
    case Element::u8:
      return body(static_cast<const std::uint8_t*>(table.cells));
    case Element::u16:
      return body(static_cast<const std::uint16_t*>(table.cells));
    case Element::u32:
      return body(static_cast<const std::uint32_t*>(table.cells));
    case Element::u64:
      return body(static_cast<const std::uint64_t*>(table.cells));
  }
}

// Calls body(values, columns, count) for the stored cells of a row of a sparse table.
template <class T, class Body>
void with_stored(const T* cells, const Table& table, Index row, Body&& body) {
  const auto with_indices = [&](auto index) {
    const auto* starts = static_cast<const decltype(index)*>(table.row_starts);
    const Index first = starts[table.source_row(row)], end = starts[table.source_row(row) + 1];
    body(cells + first, static_cast<const decltype(index)*>(table.stored_columns) + first,
         end - first);
  };
  table.long_indices ? with_indices(std::int64_t{}) : with_indices(std::int32_t{});
}

}  // namespace loadstone
