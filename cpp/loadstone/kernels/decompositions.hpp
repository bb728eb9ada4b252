// Factorisations. Eigen's solvers are compiled here and nowhere else.

#pragma once

#include <optional>

#include "loadstone/base/types.hpp"
#include "loadstone/kernels/eigensystem.hpp"

namespace loadstone {

// Of any square matrix. It is not finite if that is singular.
Matrix inverse(const Matrix& square);

// Of an upper triangular matrix.
Matrix inverse_of_upper(const ConstMatrixRef& upper);

// The factor C of a positive definite A = C C'. Reads the lower triangle.
class Cholesky {
 public:
  explicit Cholesky(const Matrix& positive_definite);

  const Matrix& factor() const { return factor_; }
  double log_determinant() const;
  // C'^-1, the upper triangular T for which T' A T = I.
  Matrix whitener() const;
  // b A^-1
  Matrix solve_right(Matrix b) const;

 private:
  Matrix factor_;
};

// Cholesky(a).whitener() in one sweep, for a whole symmetric matrix that is small and comes often.
// Returns log det a, or nothing if it is not positive definite.
std::optional<double> whiten_small(const ConstMatrixRef& a, Matrix& whitener);

// Gram-Schmidt on vectors that are known by their inner products, in their order.
struct Orthogonalisation {
  // Column j combines vectors 0..j. It gives a unit vector orthogonal to those before it, or, if
  // vector j is not `independent`, next to nothing, and its own coefficient is 1.
  Matrix coefficients;
  Indices independent;

  Matrix basis() const { return coefficients(Eigen::all, independent); }
};

// A vector is dependent if at most `threshold` of its squared length is new.
Orthogonalisation orthogonalise(const Matrix& gram, double threshold);

}  // namespace loadstone
