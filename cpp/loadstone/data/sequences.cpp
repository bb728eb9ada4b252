#include "loadstone/data/sequences.hpp"

#include <numeric>

namespace loadstone {

Table with_sequences(Table table, const Indices& lengths) {
  Indices starts{0};
  for (Index size : lengths) {
    if (size < 1 || size > table.rows) {
      throw std::invalid_argument("Sequence " + std::to_string(length(starts) - 1) +
                                  " has a length of " + std::to_string(size) + ", and there are " +
                                  std::to_string(table.rows) + " rows.");
    }
    starts.push_back(starts.back() + size);
  }
  if (starts.back() != table.rows) {
    throw std::invalid_argument("The lengths of the sequences add up to " +
                                std::to_string(starts.back()) + ", but there are " +
                                std::to_string(table.rows) + " rows.");
  }
  table.sequence_starts = std::make_shared<const Indices>(std::move(starts));
  return table;
}

std::vector<Range> sequences_of(const Table& table) {
  std::vector<Range> sequences;
  if (!table.sequence_starts) return sequences;
  const Indices& starts = *table.sequence_starts;
  for (Index i = 0; i + 1 < length(starts); ++i) {
    sequences.push_back({starts[i], starts[i + 1] - starts[i]});
  }
  return sequences;
}

Indices sequence_lengths(const Table& table) {
  Indices lengths;
  for (Range sequence : sequences_of(table)) lengths.push_back(sequence.size);
  return lengths;
}

Indices sequence_starts_among(const Table& table, const Indices& rows) {
  const Indices& starts = *table.sequence_starts;
  Indices found{0};
  for (Index place = 0; place < length(rows); found.push_back(place)) {
    const auto next = std::upper_bound(starts.begin(), starts.end(), rows[place]);
    for (Index row = next[-1]; row < *next; ++row, ++place) {
      if (place < length(rows) && rows[place] == row) continue;
      throw std::invalid_argument("This choice of rows would split sequence " +
                                  std::to_string(next - starts.begin() - 1) + ".");
    }
  }
  return found;
}

std::vector<Table> cut_into_parts(const Table& table, Index most_rows) {
  if (most_rows < 1) throw std::invalid_argument("A part needs at least one row.");
  std::vector<Table> parts;
  for (Index first = 0, end; first < table.rows; first = end) {
    end = first + std::min(most_rows, table.rows - first);
    if (const auto& starts = table.sequence_starts) {
      const auto beyond = std::upper_bound(starts->begin(), starts->end(), end);
      end = beyond[-1] > first ? beyond[-1] : *beyond;
    }
    Indices rows(end - first);
    std::iota(rows.begin(), rows.end(), first);
    parts.push_back(select_rows(table, std::move(rows)));
  }
  return parts;
}

}  // namespace loadstone
