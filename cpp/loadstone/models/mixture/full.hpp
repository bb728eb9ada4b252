// Components with any covariance, as factor models with as many factors as features.
//
// Sigma = L L' + Psi for any Psi that leaves L of full rank; here it is 1 / (2 p) of each feature's
// variance given the others, and L is upper triangular. The expected factors of a complete row are
// then an invertible map of it, E[g | x] = M^-1 (x - mean), and Cov[g | x] = I. So the scatter of
// the rows, completed if they have holes, is M (sum(w E[g g']) - sum(w) I) M': the ordinary M-step,
// from the statistics of any pass.

#pragma once

#include "loadstone/emission/factor/regression.hpp"

namespace loadstone::mixture {

// Features whose variance is zero are constants. No variance given the others is left below
// `floor`.
factor::Parameters with_covariance(const Vector& mean, const Matrix& covariance,
                                   const Vector& floor);

Matrix covariance_of(const factor::Parameters& component);

// Of a component from with_covariance: each feature's variance given the others.
Vector unexplained_variance(const factor::Parameters& component);

struct Scatter {
  Vector mean;
  Matrix squares;  // summed, about that
};

// The component must be from with_covariance.
Scatter scatter_of(const factor::Parameters& component, const factor::Statistics& statistics);

}  // namespace loadstone::mixture
