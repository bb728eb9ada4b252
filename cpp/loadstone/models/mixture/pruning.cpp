#include "loadstone/models/mixture/pruning.hpp"

#include <utility>

namespace loadstone::mixture {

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

void list_candidates(const Supports& supports, RowIndices rows, Index extra, Indices& candidates) {
  candidates.clear();
  const auto add = [&](Index k) {
    if (k == Support::kNone) return;
    if (std::find(candidates.begin(), candidates.end(), k) == candidates.end()) {
      candidates.push_back(k);
    }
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
}

Choice choose_supports(const Indices& candidates, Softmax& softmax, RowIndices rows,
                       int most_responsible, bool truncate, Supports& supports) {
  constexpr int kSize = Support::kSize;
  const double lowest_gap = std::log(kSmallestShare);
  if (truncate) softmax.responsibilities.leftCols(length(candidates)).setZero();
  Choice choice{Lane::Zero(), Lane::Zero()};
  for (Index i = 0; i < rows.size; ++i) {
    std::array<double, kSize> values;
    std::array<Index, kSize> columns{};
    values.fill(-kInfinity);
    for (Index c = 0; c < length(candidates); ++c) {
      const double value = softmax.log_joint(i, c);
      if (!(value > values.back())) continue;
      int slot = kSize - 1;
      for (; slot > 0 && value > values[slot - 1]; --slot) {
        values[slot] = values[slot - 1];
        columns[slot] = columns[slot - 1];
      }
      values[slot] = value;
      columns[slot] = c;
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
