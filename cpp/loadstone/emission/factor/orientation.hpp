// The likelihood is the same for every rotation of the factors. This picks one.

#pragma once

#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

// Makes L' diag(weights) L diagonal, orders the factors by the variance that their standardised
// loadings explain, and gives each a positive sum of standardised loadings.
void orient(Parameters& parameters, const Vector& weights);

// With the weights of maximum likelihood, Psi^-1.
inline void orient(Parameters& parameters) { orient(parameters, parameters.noise_precision()); }

}  // namespace loadstone::factor
