// The two ways to go over a table.

#pragma once

#include "loadstone/base/parallel.hpp"
#include "loadstone/data/table.hpp"

namespace loadstone {

struct Blocking {
  Index block_rows;
  double work_per_cell;  // floating-point operations
  double sum_size = 0;   // the numbers in a thread's statistics, if they can be many

  Index blocks(const Table& table) const { return divide_up(table.rows, block_rows); }
  double work(const Table& table) const {
    // A stored cell of a sparse table costs several dense ones.
    return (work_per_cell + kReadWork) * table.size() * std::min(1.0, 4 * table.density);
  }
};

// Sums statistics over blocks of rows: zero() makes a thread's statistics and scratch space,
// accumulate(rows, statistics) adds a block to them, and += joins two threads'.
template <class Zero, class Accumulate>
auto reduce(const Table& table, Blocking pass, Zero&& zero, Accumulate&& accumulate) {
  return parallel_sum(
      pass.blocks(table), pass.work(table), pass.sum_size, zero,
      [&](Index block, auto& sum) { accumulate(piece(block, pass.block_rows, table.rows), sum); });
}

// Calls body(rows, scratch) for each block of rows. Each thread has a Scratch of its own.
template <class Scratch, class Body>
void map(const Table& table, Blocking pass, Body&& body) {
  std::vector<Private<Scratch>> scratch(thread_count(pass.blocks(table), pass.work(table)));
  parallel_for(pass.blocks(table), pass.work(table), [&](Index block, int thread) {
    body(piece(block, pass.block_rows, table.rows), scratch[thread].value);
  });
}

}  // namespace loadstone
