// Tables whose rows form sequences, such as time series.
//
// A sequence is never split in silence. It lies in one part, a selection takes it whole or throws,
// and a filter keeps or drops it whole. Work that treats rows as independent, such as a sample for
// a start, says so by `without_sequences`.

#pragma once

#include "loadstone/data/table.hpp"

namespace loadstone {

// Throws std::invalid_argument unless the lengths are positive and add up to the table's rows.
Table with_sequences(Table table, const Indices& lengths);

inline Table without_sequences(Table table) {
  table.sequence_starts = nullptr;
  return table;
}

// The rows of each sequence. It is empty for a table of independent rows.
std::vector<Range> sequences_of(const Table& table);

Indices sequence_lengths(const Table& table);

// Where sequences start in a list of the table's rows, and then the list's length. Throws
// std::invalid_argument unless the list is made of whole sequences, each with its rows in order.
Indices sequence_starts_among(const Table& table, const Indices& rows);

// Parts of at most `most_rows` rows, in order. A longer sequence is a part by itself.
std::vector<Table> cut_into_parts(const Table& table, Index most_rows);

}  // namespace loadstone
