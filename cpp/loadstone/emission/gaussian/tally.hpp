// How often each value of a column occurs.

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone::emission {

class Tally {
 public:
  struct Entry {
    void fields(Archive& archive) { archive(value, weight, row, is_shared); }

    double value = 0;
    double weight = 0;
    double row = 0;          // a signature of the first row that has the value
    bool is_shared = false;  // by rows that are not copies of each other
  };

  // It gives up, and is empty from then on, once it has met more than `most` values.
  explicit Tally(Index most = 0) : most_(most) {}

  // Makes room for this many values.
  void reserve(Index values);
  void add(const Entry& entry);
  void operator+=(const Tally& more);
  bool gave_up() const { return size_ > most_; }
  // In no order.
  std::vector<Entry> entries() const;
  void fields(Archive& archive) { archive(most_, size_, shift_, slots_); }

 private:
  Entry& slot_of(double value);

  Index most_;
  Index size_ = 0;
  int shift_ = 63;            // of a hash, to give a place among the slots
  std::vector<Entry> slots_;  // a hash table, in which free slots have no weight
};

// A tally of each of these columns, with at most `most` values. Holes are left out.
std::vector<Tally> tally_columns(const Source& source, const Indices& columns, Index most);

}  // namespace loadstone::emission
