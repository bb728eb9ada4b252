#include "loadstone/kernels/decompositions.hpp"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <stdexcept>
#include <utility>

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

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

// After step k, rows 0 to k hold the whitener, and the rest what is left of the matrix.
std::optional<double> whiten_small(const ConstMatrixRef& a, Matrix& whitener) {
  const Index size = a.rows(), height = simd::kWidth * divide_up(size, simd::kWidth);
  Matrix both = Matrix::Zero(height, size);
  both.topRows(size) = a;
  whitener.setZero(size, size);
  double log_determinant = 0, pivots = 1;
  for (Index k = 0; k < size; ++k) {
    const double* column = both.col(k).data();
    if (!(column[k] > 0)) return std::nullopt;
    pivots *= column[k];
    if (k % 8 == 7) log_determinant += std::log(std::exchange(pivots, 1));
    const double inverse = 1 / column[k], scale = std::sqrt(inverse);
    for (Index j = k + 1; j < size; ++j) {
      const simd::Packet factor = simd::broadcast(-column[j] * inverse);
      double* later = both.data() + j * height;
      for (Index i = 0; i < height; i += simd::kWidth) {
        simd::store(later + i,
                    simd::multiply_add(factor, simd::load(column + i), simd::load(later + i)));
      }
    }
    for (Index j = k + 1; j < size; ++j) both(k, j) = -column[j] * inverse;
    for (Index i = 0; i < k; ++i) whitener(i, k) = scale * column[i];
    whitener(k, k) = scale;
  }
  return log_determinant + std::log(pivots);
}

Orthogonalisation orthogonalise(const Matrix& gram, double threshold) {
  constexpr Index kPanel = 24, kStrip = 48;
  const Index size = gram.rows();
  Orthogonalisation result{Matrix::Identity(size, size), {}};
  Matrix& basis = result.coefficients;
  Vector counts = Vector::Zero(size);  // 1 for an independent vector
  for (Index index = 0; index < divide_up(size, kPanel); ++index) {
    check_interrupt();
    // Earlier panels are projected out by matrix products, this one vector by vector. The
    // coefficients are upper triangular.
    const auto [first, width] = piece(index, kPanel, size);
    Matrix overlaps = Matrix::Zero(first, width);
    for (Index strip = 0; strip < divide_up(first, kStrip); ++strip) {
      const auto [left, count] = piece(strip, kStrip, first);
      add_inner_products(overlaps.middleRows(left, count),
                         basis.block(0, left, left + count, count),
                         gram.block(0, first, left + count, width));
    }
    overlaps.array().colwise() *= -counts.head(first).array();
    for (Index strip = 0; strip < divide_up(first, kStrip); ++strip) {
      const auto [top, count] = piece(strip, kStrip, first);
      add_product(basis.block(top, first, count, width), basis.block(top, top, count, first - top),
                  overlaps.bottomRows(first - top));
    }
    for (Index j = first; j < first + width; ++j) {
      auto combination = basis.col(j).head(j + 1);
      double remainder = gram(j, j) - overlaps.col(j - first).squaredNorm();
      const auto earlier = basis.block(0, first, j, j - first);
      const Vector within =
          -counts.segment(first, j - first).cwiseProduct(earlier.transpose() * gram.col(j).head(j));
      combination.head(j).noalias() += earlier * within;
      remainder -= within.squaredNorm();
      if (!(remainder > threshold * gram(j, j))) continue;
      combination /= std::sqrt(remainder);
      counts[j] = 1;
      result.independent.push_back(j);
    }
  }
  return result;
}

}  // namespace loadstone
