#include "loadstone/data/fingerprints.hpp"

#include <cstring>

#include "loadstone/data/sparse.hpp"
#include "loadstone/data/tiles.hpp"

namespace loadstone {
namespace {

using Words = std::vector<std::uint64_t>;

// The finaliser of SplitMix64.
std::uint64_t scrambled(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

std::uint64_t bits_of(double value) {
  std::uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

Words column_keys(Index p) {
  Words keys(p);
  for (Index j = 0; j < p; ++j) keys[j] = scrambled(0x9e3779b97f4a7c15 * (j + 1));
  return keys;
}

// For each row, the sum of term(cell, its column's key). The term of a zero must be zero.
template <class Term>
Words sum_over_cells(const Table& table, const Words& keys, Term term) {
  Words sums(table.rows);
  if (table.is_sparse()) {
    const SparseReader reader(table, {});
    map<SparseRow>(table, {256, 10}, [&](Range rows, SparseRow& row) {
      for (Index i = rows.first; i < rows.first + rows.size; ++i) {
        reader.read(i, row);
        for (Index e = 0; e < row.size; ++e) sums[i] += term(row.values[e], keys[row.columns[e]]);
      }
    });
    return sums;
  }
  const Standardiser as_given = Standardiser::centring(Vector::Zero(table.columns));
  map<Tile>(table, tile_blocking(table), [&](Range rows, Tile& tile) {
    for_each_tile(table, rows, as_given, tile, [&](Range columns, const auto& block) {
      for (Index i = 0; i < rows.size; ++i) {
        const double* cells = block.col(i).data();
        std::uint64_t sum = 0;
        for (Index j = 0; j < columns.size; ++j) sum += term(cells[j], keys[columns.first + j]);
        sums[rows.first + i] += sum;
      }
    });
  });
  return sums;
}

}  // namespace

Fingerprints::Fingerprints(const Table& table) {
  // The sum of a random key for each hole. Two patterns collide once in 2^64.
  const Words keys = column_keys(table.columns);
  for (std::uint64_t key : keys) blank += key;
  rows = sum_over_cells(table, keys, [](double cell, std::uint64_t key) {
    return key & (std::isnan(cell) ? ~std::uint64_t{0} : 0);
  });
}

std::uint64_t checksum(const Table& table) {
  const auto term = [](double cell, std::uint64_t key) {
    // Products of halves, which vector units have.
    const std::uint64_t bits = bits_of(cell), low = 0xffffffff;
    return (bits & low) * ((key & low) | 1) + (bits >> 32) * ((key >> 32) | 1);
  };
  const Words sums = sum_over_cells(table, column_keys(table.columns), term);
  std::uint64_t total = 0;
  for (Index row = 0; row < table.rows; ++row) {
    total += scrambled(sums[row] + scrambled(row + bits_of(table.weight(row))));
  }
  return total;
}

}  // namespace loadstone
