// Rows in blocks that share a pattern of holes, whitened by the covariance of their observed cells.

#pragma once

#include "loadstone/data/fingerprints.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/models/sem/model.hpp"

namespace loadstone::sem {

class PatternOrder {
 public:
  // Of the rows of positive weight.
  explicit PatternOrder(const Table& table);

  Index size() const { return length(blocks_); }
  RowIndices rows(Index block) const {
    return {order_.data() + blocks_[block].first, blocks_[block].size};
  }
  std::uint64_t pattern(Index block) const { return fingerprints_.rows[rows(block)[0]]; }

 private:
  Fingerprints fingerprints_;
  Indices order_;
  std::vector<Range> blocks_;
};

class PatternBlock {
 public:
  // The last three must be the same in every call. Throws NotFinite.
  void read(const Table& table, const PatternOrder& order, Index block, const Vector& mean,
            const Matrix& covariance, const Matrix& all_directions);

  Matrix deviations;  // a column for each row
  Matrix directions;
  double log_peak = 0;  // of the density

 private:
  std::optional<std::uint64_t> pattern_;
  Indices seen_;
  Matrix whitener_;  // transposed
};

}  // namespace loadstone::sem
