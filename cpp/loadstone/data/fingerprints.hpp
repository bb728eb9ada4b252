// Numbers that stand for rows.

#pragma once

#include <cstdint>

#include "loadstone/data/table.hpp"

namespace loadstone {

// For each row, a number that stands for its pattern of holes.
struct Fingerprints {
  explicit Fingerprints(const Table& table);

  static constexpr std::uint64_t kComplete = 0;
  std::uint64_t blank = 0;  // of a row with no cell at all
  std::vector<std::uint64_t> rows;
};

// It changes with any cell, any weight, or the order of the rows.
std::uint64_t checksum(const Table& table);

}  // namespace loadstone
