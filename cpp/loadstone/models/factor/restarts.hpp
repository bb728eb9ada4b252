// The search for the highest of several maxima.
//
// The likelihood has more than one maximum when two sets of factors explain about as much, or when
// a factor can settle on a single feature. Both show in the first solution: as a real factor left
// out, a narrow gap between eigenvalues q and q + 1, or a small uniqueness. Only then are more
// starts tried. The second is the principal axes, which favour large groups of features where the
// usual start favours tight ones. The others multiply each of the first start's uniquenesses by a
// log-normal number.

#pragma once

#include "loadstone/models/factor/ascent.hpp"

namespace loadstone::factor {

// Where the factors take up this much of one feature, a factor has settled on it.
constexpr double kHighLeverage = 0.8;

struct RestartOptions {
  std::optional<Index> starts;  // in all; if not given, as many as the maxima found call for
  StoppingRule rule;
};

// Replaces `best`, which climbed from `first_start`, by any higher maximum that it finds. The
// monitor sees the best model after each batch of starts. Returns the number of starts in all.
Index restart(Ascent& best, Correlation& correlation, const Vector& first_start,
              const RestartOptions& options, Random& random, const Monitor<Standardised>& monitor);

Vector perturbed(Vector uniquenesses, Random& random);

// A start that knows nothing of the features. Its first step finds their principal axes.
Vector equal_uniquenesses(Index p, Index factors);

// An ascent from the given uniquenesses that has not climbed yet.
Ascent start_at(const Vector& uniquenesses, Correlation& correlation, Index factors,
                double min_uniqueness, Random random);

}  // namespace loadstone::factor
