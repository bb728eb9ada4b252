// EM for one factor model, straight from rows that may have holes. The columns are standardised.

#pragma once

#include <optional>

#include "loadstone/data/source.hpp"
#include "loadstone/emission/factor/shrinkage.hpp"
#include "loadstone/solver/em.hpp"

namespace loadstone::factor {

// Earlier rows of a stream, taken to be complete and to have just this model's mean and covariance.
struct Past {
  Parameters model;
  double weight;
};

struct RowSums {
  void operator+=(const RowSums& other) {
    statistics += other.statistics;
    log_likelihood += other.log_likelihood;
  }
  void fields(Archive& archive) { archive(statistics, log_likelihood); }

  Statistics statistics;
  double log_likelihood = 0;
};

// What the past's rows are expected to add under `model`.
RowSums sums_of(const Past& past, const Parameters& model);

// Two rows with these means and variances, and this weight between them.
Table stand_in_for_columns(const Vector& mean, const Vector& variance, double weight);

struct RowEm {
  struct Statistics {
    Evaluation evaluation;
    factor::Statistics sums;
  };

  Statistics accumulate(const Parameters& model) const;
  Parameters update(const Parameters& model, const Statistics& statistics) const;
  Shrinkage shrinkage(Index factors) const { return {shares, weight, factors}; }

  Source source;
  Standardiser standardiser;  // its scale is zero for a constant column
  double min_uniqueness;
  std::optional<Past> past;
  // The share of each column that is observed, and the weight of all rows. Without them, no column
  // is shrunk.
  Vector shares = {};
  double weight = 0;
};

}  // namespace loadstone::factor
