// The likelihood as a function of the uniquenesses alone, the loadings being the best for each.
//
// Let gamma_k and u_k = Psi^1/2 b_k be the Spectrum's values and unit vectors, and call the first q
// with gamma > 1 active (index n) and the others spare (index m). Per row,
//
//     -2 log-likelihood = p log 2 pi + sum(log psi + 1 / psi) - sum_n (gamma_n - 1 - log gamma_n).
//
// For relative changes s = d psi / psi, its gradient is g = (psi + diag(L L') - 1) / psi, and its
// Hessian, but for a term that vanishes with g, multiplies a vector in O(p q r):
//
//     H s = (1 - 2 h - 2 h t) s + diag(U_n (K o U_n' diag(s) U) U'),
//     h = sum_n u_n^2,   t = sum_m (1 - gamma_m) u_m^2,
//     K[n, n'] = 1,   K[n, m] = 2 gamma_n (gamma_m - 1) / (gamma_m - gamma_n).
//
// Spare solutions that the Spectrum does not follow count as gamma = 1. With none followed, H is
// the expected Hessian; with all, the observed one.
//
// The variables here are z = (1 - h) s: the change in psi_j as a share of the variance that the
// other features leave unexplained in feature j. In z the expected Hessian has a unit diagonal,
// and a uniqueness reaches or leaves its bound in one step, where log psi would take a dozen.

#pragma once

#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/models/factor/spectrum.hpp"

namespace loadstone::factor {

// What a factor with this eigenvalue adds to twice the log-likelihood of a row.
inline double factor_gain(double value) { return value > 1 ? value - 1 - std::log(value) : 0; }

// Per row.
double profile_log_likelihood(const Vector& uniquenesses, const Vector& values, Index factors);

// The model whose likelihood that is.
Standardised profile_model(const Spectrum& spectrum, Index factors);

// The derivatives of -2 log-likelihood in z, at the Spectrum's present state.
class ProfileDerivatives {
 public:
  ProfileDerivatives(const Spectrum& spectrum, Index factors);

  const Vector& gradient() const { return gradient_; }
  Vector hessian_times(const Vector& z) const;
  // d psi = unit * z
  const Vector& unit() const { return unit_; }
  // The uniquenesses after a step of parameter-expanded EM, before any bound.
  Vector em_uniquenesses() const;
  // The log-likelihood per row that exact eigenvectors would add.
  double loadings_gain() const { return loadings_gain_; }

 private:
  const Spectrum& spectrum_;
  Index active_ = 0;
  Vector gradient_;
  Vector unit_;
  Vector diagonal_;
  Matrix coupling_;  // K
  double loadings_gain_ = 0;
};

}  // namespace loadstone::factor
