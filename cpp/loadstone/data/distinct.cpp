#include "loadstone/data/distinct.hpp"

#include <string_view>
#include <unordered_set>

#include "loadstone/data/parallel.hpp"

namespace loadstone {

Indices distinct_rows(const Table& table, Index count) {
  const Standardiser as_given = Standardiser::centring(Vector::Zero(table.columns));
  Vector cells(table.columns);
  const std::string_view bytes(reinterpret_cast<const char*>(cells.data()),
                               cells.size() * sizeof(double));
  std::unordered_set<std::size_t> seen;
  Indices rows;
  for (Index row = 0; row < table.rows && length(rows) < count; ++row) {
    if (row % 256 == 0) check_interrupt();
    if (table.weight(row) == 0) continue;
    read_block(table, Range{row, 1}, {0, table.columns}, as_given, cells);
    cells.array() += 0.0;  // minus zero becomes zero
    if (seen.insert(std::hash<std::string_view>{}(bytes)).second) rows.push_back(row);
  }
  return rows;
}

}  // namespace loadstone
