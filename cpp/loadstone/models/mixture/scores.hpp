// A fitted mixture applied to rows. It is never pruned.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"
#include "loadstone/models/mixture/parameters.hpp"

namespace loadstone::mixture {

struct Outputs {
  Output log_density;       // n
  Output labels;            // n: the most responsible component
  Output responsibilities;  // n x K
  Output factor_means;      // n x q, under the label
  Output weighted_factors;  // n x K q: each component's, times its responsibility
};

// Fills the outputs that are present, but for the columns of vacant components. Throws NotFinite.
void score(const Parameters& parameters, const Table& table, const Outputs& outputs);

}  // namespace loadstone::mixture
