#include "loadstone/kernels/decompositions.hpp"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <stdexcept>

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {

Matrix inverse(const Matrix& square) { return Eigen::PartialPivLU<Matrix>(square).inverse(); }

Cholesky::Cholesky(const Matrix& positive_definite) {
  Eigen::LLT<Matrix> llt(positive_definite);
  if (llt.info() != Eigen::Success) {
    // Beside entries of 1e16, the identity in I + W' W is lost in rounding. Restore that much.
    const Matrix rounding = (1e-13 * positive_definite.diagonal()).asDiagonal();
    llt.compute(positive_definite + rounding);
  }
  if (llt.info() != Eigen::Success) throw std::domain_error("A matrix is not positive definite.");
  factor_ = llt.matrixL();
}

double Cholesky::log_determinant() const { return 2 * factor_.diagonal().array().log().sum(); }

Matrix inverse_of_upper(const ConstMatrixRef& upper) {
  constexpr Index kPanel = 12;
  const Index size = upper.rows();
  Matrix inverse = Matrix::Zero(size, size);
  for (Index index = 0; index < divide_up(size, kPanel); ++index) {
    if (index > 20) check_interrupt();
    // Earlier panels enter by matrix products, this one column by column.
    const auto [first, width] = piece(index, kPanel, size);
    for (Index top = 0; top < first; top += kPanel) {
      add_product(inverse.block(top, first, kPanel, width),
                  inverse.block(top, top, kPanel, first - top),
                  upper.block(top, first, first - top, width));
    }
    for (Index j = first; j < first + width; ++j) {
      for (Index k = first; k < j; ++k) {
        inverse.col(j).head(k + 1) += upper(k, j) * inverse.col(k).head(k + 1);
      }
      inverse(j, j) = -1;
      inverse.col(j).head(j + 1) *= -1 / upper(j, j);
    }
  }
  return inverse;
}

Matrix Cholesky::whitener() const { return inverse_of_upper(factor_.transpose()); }

Matrix Cholesky::solve_right(Matrix b) const {
  factor_.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(b);
  factor_.triangularView<Eigen::Lower>().solveInPlace<Eigen::OnTheRight>(b);
  return b;
}

Orthogonalisation orthogonalise(const Matrix& gram, double threshold) {
  constexpr Index kPanel = 24;
  const Index size = gram.rows();
  Orthogonalisation result{Matrix::Identity(size, size), {}};
  Matrix basis = Matrix::Zero(size, size);
  for (Index index = 0; index < divide_up(size, kPanel); ++index) {
    check_interrupt();
    // Earlier panels are projected out by matrix products, this one vector by vector.
    const auto [first, width] = piece(index, kPanel, size);
    const Index earlier = length(result.independent);
    const auto before = basis.topLeftCorner(first, earlier);
    const Matrix overlaps = -inner_products(before, gram.block(0, first, first, width));
    add_product(result.coefficients.block(0, first, first, width), before, overlaps);
    for (Index j = first; j < first + width; ++j) {
      auto combination = result.coefficients.col(j).head(j + 1);
      double remainder = gram(j, j) - overlaps.col(j - first).squaredNorm();
      for (Index k = earlier; k < length(result.independent); ++k) {
        const double overlap = basis.col(k).head(j).dot(gram.col(j).head(j));
        combination.head(j) -= overlap * basis.col(k).head(j);
        remainder -= overlap * overlap;
      }
      if (!(remainder > threshold * gram(j, j))) continue;
      combination /= std::sqrt(remainder);
      basis.col(length(result.independent)).head(j + 1) = combination;
      result.independent.push_back(j);
    }
  }
  return result;
}

}  // namespace loadstone
