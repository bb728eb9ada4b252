// The leading solutions of R b = gamma Psi b, with b' Psi b = 1, followed as Psi changes.
//
// For given uniquenesses Psi they are the best loadings: column k is Psi b_k sqrt(gamma_k - 1).
//
// A small problem is solved whole. A large one keeps a few vectors B and their images R B, which
// stay valid when Psi moves. Each new Psi costs one product with R, on the residuals
// Psi^-1 R B - B Gamma; the best vectors are then chosen from B, the residuals and the previous
// move (as in LOBPCG). That space holds the loadings of the parameter-expanded EM step, so the
// choice is at least as good as that step. Converged or not, the values give the exact likelihood
// of the loadings that go with them.

#pragma once

#include "loadstone/data/correlation.hpp"
#include "loadstone/kernels/decompositions.hpp"

namespace loadstone::factor {

class Spectrum {
 public:
  // Follows `width` solutions. It has none until a proposal is accepted.
  Spectrum(Correlation& correlation, Index width, Random random);

  static bool solves_whole(Index p, Index width) { return p <= std::max<Index>(64, 4 * width); }

  // The values at these uniquenesses. Nothing that can be read changes until accept().
  const Vector& propose(const Vector& uniquenesses);
  void accept();
  void move_to(const Vector& uniquenesses) {
    propose(uniquenesses);
    accept();
  }

  // The first proposal takes its vectors from this span of loadings, before any random ones.
  void suggest(Matrix span) { suggested_ = std::move(span); }
  // From the next proposal on, follows at least this many solutions.
  void widen(Index width);
  // Carries the vectors over to another matrix of the same size, at the cost of one product.
  void rebase(Correlation& correlation);

  // The error of the operator, as it was for any of the products behind the present vectors.
  double error() const { return error_; }
  // Makes the operator exact, and then the images.
  void refine();

  bool is_whole() const { return whole_; }
  const Vector& uniquenesses() const { return uniquenesses_; }
  const Vector& values() const { return values_; }
  auto vectors() const { return basis_.leftCols(values_.size()); }
  auto images() const { return images_.leftCols(values_.size()); }
  // The squared distance of solution k from being exact, in the norm of Psi^-1.
  double squared_residual(Index k) const;

 private:
  void extend_basis(const Vector& uniquenesses);
  void solve_in_basis(const Vector& uniquenesses);

  Correlation* correlation_;
  Index width_;
  bool whole_;
  Random random_;
  Index steps_ = 0;
  double error_ = 0;

  Matrix suggested_;
  Vector uniquenesses_;
  Vector values_;
  // Columns: the solutions, the previous move (up to kept_), a proposal's additions (up to used_).
  Matrix basis_;
  Matrix images_;
  Index kept_ = 0;
  Index used_ = 0;

  Vector proposed_uniquenesses_;
  Eigensystem proposed_;
  Matrix orthonormaliser_;  // from the proposal's coordinates to the basis's
};

}  // namespace loadstone::factor
