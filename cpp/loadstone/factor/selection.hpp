// The number of factors, by BIC, without a fit for every number.
//
// At fixed uniquenesses, factor k adds n (gamma_k - 1 - log gamma_k) to twice the log-likelihood,
// for p - k + 1 more parameters. Refitting can only add to that, so every eigenvalue that pays for
// its parameters is taken at once; the model is refitted, and the count repeated. That finds weak
// factors, which stand out only once the strong ones have been taken out of the uniquenesses.
// Neighbouring numbers are then fitted where the eigenvalues leave room for doubt.

#pragma once

#include "loadstone/factor/ascent.hpp"

namespace loadstone::factor {

// The free parameters of the covariance.
inline double covariance_parameters(Index p, Index q) { return p + p * q - 0.5 * q * (q - 1); }

// What BIC asks the k-th factor to add to twice the log-likelihood of a row.
inline double factor_price(Index p, Index k, double n) { return (p - k + 1) * std::log(n) / n; }

// The most factors that are considered: identified, and well below the number of rows, where the
// likelihood grows without limit.
Index most_factors(Index p, double n);

// How many of the spare solutions might pay as factors, once the uniquenesses have made room.
Index promising_factors(const Ascent& ascent, double n);

// Moves the ascent to the best number of factors, at least one, and near its maximum.
void select_factors(Ascent& ascent, Correlation& correlation, Random& random,
                    Index most = std::numeric_limits<Index>::max());

// Whether BIC prefers this model to independent features. `cells` is the mean number that a row
// shows.
bool beats_independence(double log_likelihood, double cells, Index p, Index q, double n);

}  // namespace loadstone::factor
