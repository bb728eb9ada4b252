// The search for the highest of several maxima, by scouts (scout.hpp).
//
// The first sets out from the principal axes, which favour large groups of features where the usual
// start favours tight ones. The others take turns: one from random uniquenesses, and one from the
// best maximum so far with some factors swapped (swaps.hpp). A scout is called back once it cannot
// hope to pass that maximum, or is on its way to it. One that passes it is followed by an Ascent.
//
// The search goes on longer the more scouts end elsewhere, up to a limit on its work. That limit
// does not depend on how the operator is served, so every source of the same data gets one search.

#pragma once

#include "loadstone/models/factor/ascent.hpp"

namespace loadstone::factor {

struct RestartOptions {
  std::optional<Index> starts;  // in all; if not given, as many as the maxima found call for
  StoppingRule rule;
};

// Whether the limit on the work leaves room for any scout.
bool can_afford_search(const Correlation& correlation, Index factors);

// Replaces `best` by any higher maximum that it finds. Random starts lie around `centre`, unless
// the correlations have an inverse. The monitor sees the best model after each batch of starts.
void search(Ascent& best, Correlation& correlation, const Vector& centre,
            const RestartOptions& options, Random& random, const Monitor<Standardised>& monitor);

}  // namespace loadstone::factor
