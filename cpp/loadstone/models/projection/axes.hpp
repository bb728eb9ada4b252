// The leading eigenvectors of a covariance, from random vectors.
//
// Where each product is a pass over the rows, the block iteration of factor/spectrum.hpp makes the
// most of it. Where the matrix is stored, products are cheap beside that iteration's eigenproblems.
// Each step then multiplies by a Chebyshev polynomial of the matrix, which is small on the unwanted
// eigenvalues, and solves one small eigenproblem (Zhou and Saad, 2007). Vectors that have converged
// are projected out, so that they do not swamp the rest.

#pragma once

#include "loadstone/data/correlation.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::projection {

struct Axes {
  Vector values;  // descending
  Matrix vectors;
  Stop stop;
  Index iterations;
};

// They have converged when each one's residual is below the tolerance times its value. An operator
// that works in floats is refined if its error is more than that.
Axes principal_axes(Correlation& covariance, Index count, const StoppingRule& rule, Random random,
                    const Monitor<Axes>& monitor = {});

}  // namespace loadstone::projection
