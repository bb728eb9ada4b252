// When to look for a higher maximum.
//
// The likelihood has more than one maximum when two sets of factors explain about as much, or when
// a factor can settle on a single feature. Both show in the first solution: as a real factor left
// out, a narrow gap between eigenvalues q and q + 1, or a small uniqueness. Only then are more
// starts tried (search.hpp).

#pragma once

#include "loadstone/models/factor/search.hpp"

namespace loadstone::factor {

// Where the factors take up this much of one feature, a factor has settled on it.
constexpr double kHighLeverage = 0.8;

// Searches if there are such signs, or if the options ask for several starts. Returns whether it
// did.
bool restart(Ascent& best, Correlation& correlation, const Vector& centre,
             const RestartOptions& options, Random& random, const Monitor<Standardised>& monitor);

}  // namespace loadstone::factor
