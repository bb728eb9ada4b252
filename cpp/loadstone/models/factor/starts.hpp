// Ways to set out on an Ascent. None of these has climbed yet.

#pragma once

#include "loadstone/models/factor/ascent.hpp"

namespace loadstone::factor {

// Each is multiplied by a log-normal number.
Vector perturbed(Vector uniquenesses, Random& random);

// A start that knows nothing of the features. Its first step finds their principal axes.
Vector equal_uniquenesses(Index p, Index factors);

Ascent start_at(const Vector& uniquenesses, Correlation& correlation, Index factors,
                double min_uniqueness, Random random);

// From uniquenesses, and loadings that count only by their span.
Ascent start_from(const Standardised& start, Correlation& correlation, double min_uniqueness,
                  Random random);

// Whether products are so cheap that eigenproblems would take most of an Ascent's time.
bool suits_scout(const Correlation& correlation, Index factors);

// From where a scout ends, which is usually within the rule's tolerance of the maximum. The start's
// loadings may be empty.
Ascent scouted_start(Standardised start, Correlation& correlation, Index factors,
                     double min_uniqueness, const StoppingRule& rule, Random random);

}  // namespace loadstone::factor
