// The number of factors: those that pay their price (prices.hpp), without a fit for every number.
//
// Refitting can only add to a factor's gain, so every eigenvalue that pays is taken at once; the
// model is refitted, and the count repeated. That finds weak factors, which stand out only once the
// strong ones have been taken out of the uniquenesses. Neighbouring numbers are then fitted where
// the eigenvalues leave room for doubt.
//
// Where the rows are known, factors are not counted that only a few outlying rows give
// (outlying_rows.hpp), or only the coarseness of the columns (coarse_columns.hpp).

#pragma once

#include "loadstone/models/factor/ascent.hpp"
#include "loadstone/models/factor/choice.hpp"
#include "loadstone/models/factor/prices.hpp"

namespace loadstone::factor {

struct RowDetails;

// The most factors that are considered: identified, and well below the number of rows, where the
// likelihood grows without limit.
Index most_factors(Index p, double n);

// How many of the spare solutions might pay as factors, once the uniquenesses have made room.
Index promising_factors(const Ascent& ascent, double n);

// By the correlations alone. Moves the ascent to that number of factors, and near its maximum.
Choice select_factors(Ascent& ascent, Correlation& correlation, Random& random,
                      Index most = std::numeric_limits<Index>::max());

// The same, allowing for what is known of the rows. The ascent keeps any factors that this rejects.
Choice select_factors(Ascent& ascent, Correlation& correlation, const RowDetails& details,
                      Random& random);

// For estimated correlations, such as polychoric ones. The estimate for columns i and j is as exact
// as an ordinary correlation of n * reliabilities[i] * reliabilities[j] rows.
Choice select_factors(Correlation& correlation, const Vector& reliabilities, double min_uniqueness,
                      Random& random);

// The mean square of the ascent's residual correlations, as a multiple of that of normal noise.
double dispersion(const Ascent& ascent, Correlation& correlation, Random& random);

// Whether q factors together pay their price. `cells` is the mean number that a row shows.
bool beats_independence(double log_likelihood, double cells, Index p, Index q, double n);

}  // namespace loadstone::factor
