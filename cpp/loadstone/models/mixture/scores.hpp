// A fitted mixture applied to rows. It is never pruned.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"
#include "loadstone/models/mixture/density.hpp"

namespace loadstone::mixture {

struct Outputs {
  Output log_density;       // n
  Output labels;            // n: the most responsible component
  Output responsibilities;  // n x K
  Output factor_means;      // n x q, under the label
  Output weighted_factors;  // n x K q: each component's, times its responsibility
};

// A model with its components factorised, for many calls. Threads may share it.
class Scorer {
 public:
  explicit Scorer(Parameters parameters);
  Scorer(const Scorer&) = delete;  // its members refer to one another

  // Fills the outputs that are present, but for the columns of vacant components. Throws NotFinite.
  void score(const Table& table, const Outputs& outputs) const;
  const Parameters& parameters() const { return parameters_; }

 private:
  Parameters parameters_;
  Indices occupied_;
  Standardiser centring_;
  Density density_;
};

inline void score(const Parameters& parameters, const Table& table, const Outputs& outputs) {
  Scorer(parameters).score(table, outputs);
}

}  // namespace loadstone::mixture
