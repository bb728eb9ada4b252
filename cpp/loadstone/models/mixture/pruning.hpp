// Which components are worth evaluating for each row.
//
// A row remembers its few best components: its support. Rows with the same best component are
// evaluated together, against the union of their supports, and each then keeps the best of those.
// The likelihood summed over the supports alone is a lower bound on the true one. An M-step raises
// it, and so does the new choice, since the old support is among the candidates. Rows also remember
// their runners-up, and lend them to the rows beside them; that is how better components are found.

#pragma once

#include <array>
#include <cstdint>

#include "loadstone/models/mixture/softmax.hpp"

namespace loadstone::mixture {

struct Support {
  static constexpr int kSize = 5;
  static constexpr std::int32_t kNone = -1;

  Index best() const { return components[0]; }
  // Drops the vacant components.
  void keep_occupied(const Vector& weights);
  void insert_second(Index component);

  std::array<std::int32_t, kSize> components{kNone, kNone, kNone, kNone, kNone};  // best first
  std::int32_t responsible = 0;  // the rest are runners-up
};

using Supports = std::vector<Support>;

// The rows in order of their best component, and cut into blocks that share it.
struct Grouping {
  Grouping(const Supports& supports, Index components);

  RowIndices rows(Range range) const { return {order.data() + range.first, range.size}; }

  Indices order;
  std::vector<Range> groups;  // for each component, and last for the rows that have none
  std::vector<Range> blocks;
};

// Lists the supports of the rows, and up to `extra` of their runners-up. `is_listed` is scratch: a
// zero for each component.
void list_candidates(const Supports& supports, RowIndices rows, Index extra,
                     std::vector<char>& is_listed, Indices& candidates);

// What choosing a support found for each row.
struct Choice {
  Lane bound;   // the log density within the support
  Lane margin;  // how far that exceeds the second best component's part
};

// Renews the supports from `log_joint`, with at most `most_responsible` components responsible for
// a row, and none below `smallest_share` of its best. With `truncate`, it confines the
// responsibilities to those.
Choice choose_supports(const Indices& candidates, Softmax& softmax, RowIndices rows,
                       int most_responsible, double smallest_share, bool truncate,
                       Supports& supports);

}  // namespace loadstone::mixture
