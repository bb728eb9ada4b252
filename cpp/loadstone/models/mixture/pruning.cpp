#include "loadstone/models/mixture/pruning.hpp"

#include <utility>

namespace loadstone::mixture {
namespace {

// For each row, its best candidates in order. Of equal ones, the earlier comes first.
struct Ranking {
  double values[Support::kSize][kLanes];
  Index columns[Support::kSize][kLanes];
};

// All the rows insert each candidate at once, with no branch for any one of them.
Ranking rank_candidates(const Lanes& log_joint, Index count) {
  constexpr int kLast = Support::kSize - 1;
  Ranking top{};
  for (auto& values : top.values) std::fill_n(values, kLanes, -kInfinity);
  for (Index c = 0; c < count; ++c) {
    const double* __restrict value = log_joint.col(c).data();
    Index entering = 0;
    for (Index i = 0; i < kLanes; ++i) entering += value[i] > top.values[kLast][i];
    if (entering == 0) continue;
    for (int slot = kLast; slot >= 0; --slot) {
      const int above = std::max(slot - 1, 0);
      for (Index i = 0; i < kLanes; ++i) {
        const double held = top.values[slot][i], higher = top.values[above][i];
        const Index held_column = top.columns[slot][i], higher_column = top.columns[above][i];
        const bool enters = value[i] > held, shifts = (slot > 0) & (value[i] > higher);
        top.values[slot][i] = shifts ? higher : enters ? value[i] : held;
        top.columns[slot][i] = shifts ? higher_column : enters ? c : held_column;
      }
    }
  }
  return top;
}

}  // namespace

void Support::keep_occupied(const Vector& weights) {
  Support kept;
  for (int slot = 0, next = 0; slot < kSize && components[slot] != kNone; ++slot) {
    if (weights[components[slot]] == 0) continue;
    kept.responsible += slot < responsible || next == 0;
    kept.components[next++] = components[slot];
  }
  *this = kept;
}

void Support::insert_second(Index component) {
  for (int slot = kSize - 1; slot > 1; --slot) components[slot] = components[slot - 1];
  components[1] = static_cast<std::int32_t>(component);
  if (responsible < kSize) ++responsible;
}

Grouping::Grouping(const Supports& supports, Index components)
    : order(supports.size()), groups(components + 1, Range{0, 0}) {
  const auto group_of = [&](const Support& support) -> Range& {
    return groups[support.best() == Support::kNone ? components : support.best()];
  };
  for (const Support& support : supports) ++group_of(support).size;
  Index first = 0;
  for (Range& group : groups) {
    for (Index i = 0; i < divide_up(group.size, kLanes); ++i) {
      const Range block = piece(i, kLanes, group.size);
      blocks.push_back({first + block.first, block.size});
    }
    group.first = first;
    first += std::exchange(group.size, 0);
  }
  for (Index row = 0; row < length(supports); ++row) {
    Range& group = group_of(supports[row]);
    order[group.first + group.size++] = row;
  }
}

void list_candidates(const Supports& supports, RowIndices rows, Index extra,
                     std::vector<char>& is_listed, Indices& candidates) {
  candidates.clear();
  const auto add = [&](Index k) {
    if (k != Support::kNone && !std::exchange(is_listed[k], 1)) candidates.push_back(k);
  };
  for (Index i = 0; i < rows.size; ++i) {
    const Support& support = supports[rows[i]];
    for (int slot = 0; slot < support.responsible; ++slot) add(support.components[slot]);
  }
  const Index most = length(candidates) + extra;
  for (int slot = 1; slot < Support::kSize; ++slot) {
    for (Index i = 0; i < rows.size && length(candidates) < most; ++i) {
      add(supports[rows[i]].components[slot]);
    }
  }
  for (Index k : candidates) is_listed[k] = 0;
}

Choice choose_supports(const Indices& candidates, Softmax& softmax, RowIndices rows,
                       int most_responsible, double smallest_share, bool truncate,
                       Supports& supports) {
  constexpr int kSize = Support::kSize;
  const double lowest_gap = std::log(smallest_share);
  if (truncate) softmax.responsibilities.leftCols(length(candidates)).setZero();
  Choice choice{Lane::Zero(), Lane::Zero()};
  const Ranking ranking = rank_candidates(softmax.log_joint, length(candidates));
  for (Index i = 0; i < rows.size; ++i) {
    std::array<double, kSize> values;
    std::array<Index, kSize> columns;
    for (int slot = 0; slot < kSize; ++slot) {
      values[slot] = ranking.values[slot][i];
      columns[slot] = ranking.columns[slot][i];
    }

    Support support;
    std::array<double, kSize> shares{1};
    double total = 0;
    for (int slot = 0; slot < kSize && values[slot] > -kInfinity; ++slot) {
      support.components[slot] = static_cast<std::int32_t>(candidates[columns[slot]]);
      if (slot >= most_responsible || values[slot] - values[0] < lowest_gap) continue;
      if (slot > 0) shares[slot] = std::exp(values[slot] - values[0]);
      total += shares[slot];
      ++support.responsible;
    }
    for (int slot = 0; truncate && slot < support.responsible; ++slot) {
      softmax.responsibilities(i, columns[slot]) = shares[slot] / total;
    }
    supports[rows[i]] = support;
    choice.bound[i] = values[0] + (support.responsible > 1 ? std::log(total) : 0);
    choice.margin[i] = std::min(choice.bound[i] - values[1], 1e6);
  }
  return choice;
}

}  // namespace loadstone::mixture
