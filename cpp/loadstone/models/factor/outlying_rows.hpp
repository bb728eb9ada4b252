// Rows that lie so far out that a few of them make a factor.
//
// A row z adds z z' / n to the correlations, which is a factor of its own if it is long enough. The
// fit then explains it well, so its residual does not show it, but its factor scores do. A row is
// therefore measured twice: within the factors' span, and outside it. If either squared distance
// passes a limit, the row's weight shrinks to bring it back there (as in Huber's M-estimator). The
// limits lie beyond normal rows, and well below what makes a factor. So a factor that many rows
// share remains, however heavy its tails.
//
// Among flags and sparse counts, the long rows are those that hold the information. So where most
// cells are tied, rows count as outliers only if there are no more than a handful.

#pragma once

#include "loadstone/models/factor/ascent.hpp"
#include "loadstone/models/factor/row_details.hpp"

namespace loadstone::factor {

// For both, `rows` has a column for each far row, standardised as the ascent's correlations are,
// and their `weights` are part of n. Both return nothing if no row is plainly an outlier.

// The weight that each row loses.
std::optional<Vector> weights_to_lose(const Ascent& ascent, const Matrix& rows,
                                      const Vector& weights, double n);

// For many columns, with no new fit: the factors' eigenvalues once the rows have lost that weight,
// each as a multiple of the noise that the stronger ones leave. Here any row that is somewhat
// longer than most makes a factor, so rows are weighted to the median length.
std::optional<Vector> values_without_outliers(const Ascent& ascent, const Matrix& rows,
                                              const Vector& weights, double n);

// The moments that are left when these rows lose these weights.
Moments without(Moments moments, const Matrix& rows, const Vector& lost);

}  // namespace loadstone::factor
