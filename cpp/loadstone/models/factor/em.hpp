// Plain EM for a correlation matrix R. With A = I + L' Psi^-1 L and B = Psi^-1 L A^-1,
//
//     E[x f'] = R B,    E[f f'] = A^-1 + B' R B,
//     L <- E[x f'] E[f f']^-1,    Psi <- 1 - diag(L E[x f']').
//
// One product with R gives both the step and the likelihood.

#pragma once

#include "loadstone/data/correlation.hpp"
#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/solver/em.hpp"

namespace loadstone::factor {

struct CorrelationEm {
  struct Statistics {
    Evaluation evaluation;
    Matrix cross;   // E[x f']
    Matrix second;  // E[f f']
  };

  Statistics accumulate(const Standardised& model);
  Standardised update(const Standardised& model, const Statistics& statistics) const;

  Correlation& correlation;
  double min_uniqueness;
  bool is_one_run = false;  // if so, it may use Correlation::apply_next
};

// The likelihood subtracts terms as large as the sum of 1 / Psi, and is no more exact than they.
inline double likelihood_rounding(const Vector& uniquenesses) {
  return 16 * kEpsilon * uniquenesses.cwiseInverse().sum();
}

}  // namespace loadstone::factor
