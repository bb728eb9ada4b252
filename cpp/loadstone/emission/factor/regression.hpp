// The M-step for one factor model.
//
// Each feature is regressed on z = (1, g), over the rows in which it is observed:
//
//     coefficients_j = sum(w E[z z'])^-1 sum(w d_j E[z]).
//
// Missing cells are never filled in, so they do not hold the step back. The mean and covariance of
// g are also estimated, as if they were free, and folded into the mean and the loadings. That is
// parameter-expanded EM: as monotone as EM, and several times quicker.

#pragma once

#include "loadstone/emission/factor/statistics.hpp"

namespace loadstone::factor {

// The new parameters, but for the noise, which callers may pool or shrink.
struct Regression {
  Vector mean;
  Matrix loadings;
  Vector residual;  // for each feature, the sum of squares that the factors leave
  Vector scatter;   // and that the mean alone leaves
  Vector counts;    // and sum(r)
};

Regression regress(const Parameters& parameters, const Statistics& statistics);

// The same with ridges[j] |loadings_j|^2 added to what feature j minimises, though not to its
// residual. Expansion would change that penalty, so this is a step of plain EM unless it `expands`.
Regression regress_with_ridges(const Parameters& parameters, const Statistics& statistics,
                               const Vector& ridges, bool expands);

// No step ever revives a factor whose loadings are zero. This gives such factors small ones.
void revive_factors(Parameters& parameters, Random& random);

// The gradient of the total log-likelihood, in the shape of the parameters. It is that of the
// expected complete one, so the same statistics give it.
Parameters gradient(const Parameters& parameters, const Statistics& statistics);

}  // namespace loadstone::factor
