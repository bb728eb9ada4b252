// The likelihood is the same for every rotation of the factors. This picks one.

#pragma once

#include "loadstone/factor/parameters.hpp"

namespace loadstone::factor {

// Makes L' Psi^-1 L diagonal, orders the factors by the variance that their standardised loadings
// explain, and gives each a positive sum of standardised loadings.
void orient(Parameters& parameters);

}  // namespace loadstone::factor
