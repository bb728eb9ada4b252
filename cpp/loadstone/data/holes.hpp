// Tables with missing cells.

#pragma once

#include <cstdint>
#include <optional>

#include "loadstone/data/moments.hpp"

namespace loadstone {

// The moments, or nothing as soon as a cell turns out not to be finite.
std::optional<Moments> moments_if_complete(const Table& table, Second second);

// For each row, a number that stands for its pattern of holes.
struct Fingerprints {
  explicit Fingerprints(const Table& table);

  static constexpr std::uint64_t kComplete = 0;
  std::uint64_t blank = 0;  // of a row with no cell at all
  std::vector<std::uint64_t> rows;
};

// The weights of a table without a selection, with zero for blank rows, which must not count.
Vector weights_without_blank_rows(const Table& table, const Fingerprints& fingerprints);

// Each column's mean and variance over its observed cells.
struct ObservedMoments : Moments {
  Vector shares;  // of the weight that is observed
};

// Throws NotFinite for a column that is blank, too.
ObservedMoments observed_moments(const std::vector<Table>& parts);

// The rows that count, as few as a Gaussian likelihood allows. It depends on rows with one pattern
// only through their mean and covariance, which 2 p stand-ins have as well. So a pattern that many
// rows share, above all that of the complete rows, is read once and then costs next to nothing.
class Condensed {
 public:
  explicit Condensed(const Table& table);
  Condensed(const Condensed&) = delete;
  Condensed& operator=(const Condensed&) = delete;

  // The stand-ins, if there are any, and the other rows, if there are any.
  const std::vector<Table>& parts() const { return parts_; }
  bool has_own_rows() const { return length(parts_) > (cells_.cols() > 0); }
  Index complete_count() const { return complete_count_; }
  // Complete rows, or their stand-ins.
  const std::optional<Table>& complete() const { return complete_; }

 private:
  void add_stand_ins(const Table& group);

  Matrix cells_;
  Vector weights_;
  std::vector<Table> parts_;
  std::optional<Table> complete_;
  Index complete_count_ = 0;
};

}  // namespace loadstone
