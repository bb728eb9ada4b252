// EM for one factor model, straight from rows that may have holes. The columns are standardised.

#pragma once

#include <optional>

#include "loadstone/factor/regression.hpp"
#include "loadstone/solver/em.hpp"

namespace loadstone::factor {

// Earlier rows of a stream, taken to be complete and to have just this model's mean and covariance.
struct Past {
  Parameters model;
  double weight;
};

struct RowEm {
  struct Statistics {
    Evaluation evaluation;
    factor::Statistics sums;
  };

  Statistics accumulate(const Parameters& model) const;
  Parameters update(const Parameters& model, const Statistics& statistics) const;

  std::vector<Table> parts;
  Standardiser standardiser;  // its scale is zero for a constant column
  double min_uniqueness;
  std::optional<Past> past;
};

}  // namespace loadstone::factor
