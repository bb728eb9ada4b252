#include "loadstone/data/distinct.hpp"

#include <unordered_set>

#include "loadstone/base/parallel.hpp"

namespace loadstone {
namespace {

struct DistinctJob {
  static constexpr const char* kName = "distinct";
  struct Result {
    void operator+=(const Result& more) {
      std::unordered_set<std::size_t> seen(hashes.begin(), hashes.end());
      for (Index i = 0; i < length(more.ranks) && length(ranks) < wanted; ++i) {
        if (!seen.insert(more.hashes[i]).second) continue;
        ranks.push_back(rows + more.ranks[i]);
        hashes.push_back(more.hashes[i]);
      }
      rows += more.rows;
    }
    void fields(Archive& archive) { archive(wanted, rows, ranks, hashes); }

    Index wanted, rows;
    Indices ranks;
    std::vector<std::size_t> hashes;
  };

  Result run(const Part& part) const {
    const Table& table = part.table;
    const Standardiser as_given = Standardiser::centring(Vector::Zero(table.columns));
    Vector cells(table.columns);
    const std::string_view bytes(reinterpret_cast<const char*>(cells.data()),
                                 cells.size() * sizeof(double));
    std::unordered_set<std::size_t> seen;
    Result found{wanted, counted_rows(table), {}, {}};
    for (Index row = 0, rank = 0; row < table.rows && length(found.ranks) < wanted; ++row) {
      if (row % 256 == 0) check_interrupt();
      if (table.weight(row) == 0) continue;
      read_block(table, Range{row, 1}, {0, table.columns}, as_given, cells);
      cells.array() += 0.0;  // minus zero becomes zero
      const std::size_t hash = std::hash<std::string_view>{}(bytes);
      if (seen.insert(hash).second) {
        found.ranks.push_back(rank);
        found.hashes.push_back(hash);
      }
      ++rank;
    }
    return found;
  }
  void fields(Archive& archive) { archive(wanted); }

  Index wanted;
};

}  // namespace

Indices distinct_rows(const Source& source, Index count) {
  return source.reduce(DistinctJob{count}).ranks;
}

}  // namespace loadstone
