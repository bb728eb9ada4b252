// Blocks for passes that only look at each cell.

#pragma once

#include "loadstone/data/passes.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {

inline Blocking tile_blocking(const Table& table) {
  return {table.stored_by_rows() ? 16 : 128, 10};
}

// Calls body(columns, block) for tiles that cover some rows.
template <class Body>
void for_each_tile(const Table& table, Range rows, const Standardiser& centring, Tile& tile,
                   Body&& body) {
  constexpr Index kColumns = 256;
  for (Index index = 0; index < divide_up(table.columns, kColumns); ++index) {
    const Range columns = piece(index, kColumns, table.columns);
    auto block = tile.shaped(columns.size, rows.size);
    read_block(table, rows, columns, centring, block);
    body(columns, block);
  }
}

}  // namespace loadstone
