// Tables with missing cells.

#pragma once

#include <optional>

#include "loadstone/data/moments.hpp"

namespace loadstone {

// The moments, or nothing as soon as a cell turns out not to be finite.
std::optional<Moments> moments_if_complete(const Source& source, Second second,
                                           Precision precision = Precision::full);

// Each column's mean and variance over its observed cells.
struct ObservedMoments : Moments {
  Vector shares;  // of the weight that is observed
};

// Throws NotFinite for a column that is blank, too.
ObservedMoments observed_moments(const std::vector<Source>& sources);

// The rows that count, as few as a Gaussian likelihood allows. It depends on rows with one pattern
// only through their mean and covariance, which 2 p stand-ins have as well. So a pattern that many
// rows share, above all that of the complete rows, is read once and then costs next to nothing.
// A stream's rows stay where they are.
class Condensed {
 public:
  // Throws NotFinite if every row is blank.
  explicit Condensed(const Source& source);

  const Source& rows() const { return rows_; }
  // The same, with a sample of about `count` rows for those that have no stand-ins.
  Source thinned(Index count, Random& random) const;
  // Complete rows or their stand-ins, if there are more than `least` such rows.
  std::optional<Table> complete_at_hand(Index least) const;

 private:
  void condense(const Table& table);

  Source rows_;
  std::optional<Table> stand_ins_, complete_;
  std::optional<Source> others_;
  Index complete_count_ = 0;
};

}  // namespace loadstone
