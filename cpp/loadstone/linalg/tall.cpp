#include "loadstone/linalg/tall.hpp"

namespace loadstone {

Matrix weighted_inner_products(const ConstMatrixRef& a, const Vector& weights,
                               const ConstMatrixRef& b) {
  const Index p = a.rows();
  return parallel_sum(
      divide_up(p, kStripRows), 2.0 * p * a.cols() * b.cols(), a.cols() * b.cols(),
      [&]() -> Matrix { return Matrix::Zero(a.cols(), b.cols()); },
      [&](Index strip, Matrix& sum) {
        const auto [first, size] = piece(strip, kStripRows, p);
        const Matrix weighted =
            weights.segment(first, size).asDiagonal() * a.middleRows(first, size);
        add_inner_products(sum, weighted, b.middleRows(first, size));
      });
}

void recombine(MatrixRef target, const ConstMatrixRef& source, const Matrix& coefficients) {
  for_each_strip(source.rows(), 2.0 * coefficients.size(), [&](Range rows) {
    target.middleRows(rows.first, rows.size) =
        product(source.middleRows(rows.first, rows.size), coefficients);
  });
}

Vector diagonal_of_product(const ConstMatrixRef& a, const Matrix& middle, const ConstMatrixRef& b) {
  Vector diagonal = Vector::Zero(a.rows());
  for_each_strip(a.rows(), 2.0 * middle.size(), [&](Range rows) {
    Matrix right = Matrix::Zero(rows.size, a.cols());
    add_product(right, b.middleRows(rows.first, rows.size), middle.transpose());
    for (Index k = 0; k < a.cols(); ++k) {
      diagonal.segment(rows.first, rows.size) +=
          right.col(k).cwiseProduct(a.col(k).segment(rows.first, rows.size));
    }
  });
  return diagonal;
}

}  // namespace loadstone
