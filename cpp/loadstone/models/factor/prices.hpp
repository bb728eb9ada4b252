// What a factor must add to the likelihood to be counted.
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

#pragma once

#include <cmath>

#include "loadstone/base/types.hpp"

namespace loadstone::factor {

// What BIC asks the k-th factor to add to twice the log-likelihood of a row.
inline double factor_price(Index p, Index k, double n) { return (p - k + 1) * std::log(n) / n; }

// What this rule asks.
struct Prices {
  // Of the k-th factor, at fixed uniquenesses.
  double of_eigenvalue(Index k) const;
  // Of all the factors after `fewer`, up to `more`, with the uniquenesses refitted.
  double of_factors(Index fewer, Index more) const;
  Prices at(double other_dispersion) const {
    return {p, n, share, least_gain, other_dispersion, margin};
  }

  Index p;
  double n;
  double share = 1;       // of the cells that are observed
  double least_gain = 0;  // below it, a factor is a minor one
  double dispersion = 1;
  double margin = 0;  // is added to t, for all but the first factor
};

// Below this a factor is minor, beside a first one with this eigenvalue.
double least_gain(double first_value);

}  // namespace loadstone::factor
