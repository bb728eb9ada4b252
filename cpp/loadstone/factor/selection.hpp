// The number of factors: those that stand out from noise, found without a fit for every number.
//
// At fixed uniquenesses, factor k adds gamma_k - 1 - log gamma_k to twice the log-likelihood of a
// row. Its price is what noise would add. After k - 1 factors, noise has a = p - k + 1 dimensions
// and b = n - k degrees of freedom, and its largest eigenvalue is (Johnstone, 2001)
//
//     (s^2 + t s (1 / sqrt a + 1 / sqrt b)^(1/3)) / b,    s = sqrt a + sqrt b,
//
// where t has the Tracy-Widom distribution. The t that is asked for grows with log n, so that false
// factors die out. Two things raise the price, though not beyond what BIC asks. Heavy tails and
// coarse values leave larger residual correlations than normal noise does, so it is multiplied by
// their dispersion. And real tables have any number of minor factors, so it is at least the gain of
// an eigenvalue a tenth as far above 1 as the first, or of 1.5 if that is less.
//
// Refitting can only add to a factor's gain, so every eigenvalue that pays is taken at once; the
// model is refitted, and the count repeated. That finds weak factors, which stand out only once the
// strong ones have been taken out of the uniquenesses. Neighbouring numbers are then fitted where
// the eigenvalues leave room for doubt.
//
// Where the rows are known, factors are not counted that only a few outlying rows give
// (outlying_rows.hpp), or only the coarseness of the columns (coarse_columns.hpp).

#pragma once

#include "loadstone/factor/ascent.hpp"
#include "loadstone/factor/choice.hpp"

namespace loadstone::factor {

struct RowDetails;

// What BIC asks the k-th factor to add to twice the log-likelihood of a row.
inline double factor_price(Index p, Index k, double n) { return (p - k + 1) * std::log(n) / n; }

// What this rule asks.
struct Prices {
  // Of the k-th factor, at fixed uniquenesses.
  double of_eigenvalue(Index k) const;
  // Of all the factors after `fewer`, up to `more`, with the uniquenesses refitted.
  double of_factors(Index fewer, Index more) const;
  Prices at(double other_dispersion) const { return {p, n, share, least_gain, other_dispersion}; }

  Index p;
  double n;
  double share = 1;       // of the cells that are observed
  double least_gain = 0;  // below it, a factor is a minor one
  double dispersion = 1;
};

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
