// A fitted model applied to rows.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"
#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

struct Outputs {
  Output log_density;         // n
  Output factor_means;        // n x q
  Output factor_covariances;  // n x q q
};

// Fills the outputs that are present. Throws NotFinite.
void score(const Parameters& parameters, const Table& table, const Outputs& outputs);

}  // namespace loadstone::factor
