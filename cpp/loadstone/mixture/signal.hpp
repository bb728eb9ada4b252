// What the model expects in every cell, given the observed cells of its row.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"
#include "loadstone/mixture/parameters.hpp"

namespace loadstone::mixture {

// `signal` gets E[mean + L f | x], which for a missing cell is its conditional mean. `deviation`,
// if present, gets the standard deviation of a missing cell, and zero for an observed one. Both
// are n x p. Throws NotFinite.
void estimate_signal(const Parameters& parameters, const Table& table, const Output& signal,
                     const Output& deviation);

}  // namespace loadstone::mixture
