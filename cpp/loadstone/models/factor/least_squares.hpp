// Extraction by other criteria than the likelihood. Each has a step that never raises its loss, and
// that step is minus the loss's gradient, so one L-BFGS loop speeds both up.
//
// Least squares (minres, and the limit of iterated principal axes) minimises |R - L L' - Psi|^2.
// For given Psi, L is the leading eigenvectors of R - Psi; then Psi <- 1 - diag(L L').
// Where Psi is at its bound, that leaves a communality above 1 - bound. The method of multipliers
// brings it down: the excess is added to that feature's bound, and the search goes on, until no
// excess is left. The result has the least squares among the models with no such communality.
//
// Matrix decomposition minimises |Z - F L' - U Psi^1/2|^2 over uncorrelated scores F and U too.
// With B = (L, Psi^1/2), the best scores have the covariance R B (B' R B)^-1/2 with the features,
// and the new B is read from that.

#pragma once

#include "loadstone/data/correlation.hpp"
#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::factor {

struct Extraction {
  Standardised model;
  double loss;
  Convergence summary;
};

// They have converged when no parameter of the step moves by more than the tolerance.

Extraction by_least_squares(Correlation& correlation, const Standardised& start,
                            double min_uniqueness, const StoppingRule& rule,
                            const Monitor<Standardised>& monitor);

Extraction by_decomposition(Correlation& correlation, const Standardised& start,
                            double min_uniqueness, const StoppingRule& rule,
                            const Monitor<Standardised>& monitor);

}  // namespace loadstone::factor
