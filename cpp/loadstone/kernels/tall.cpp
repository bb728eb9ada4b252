#include "loadstone/kernels/tall.hpp"

namespace loadstone {

namespace {

// Of a symmetric result, it sums only the blocks that reach the lower triangle.
Matrix sum_over_strips(const ConstMatrixRef& a, const Vector& weights, const ConstMatrixRef& b,
                       bool symmetric) {
  const Index p = a.rows(), r = b.cols(), panel = symmetric ? 12 : std::max<Index>(r, 1);
  const double work = (2.0 * a.cols() * r + kReadWork / 4 * (a.cols() + r)) * p;
  const Index strip_rows = strip_height(p, work);
  const auto zero = [&]() -> Matrix { return Matrix::Zero(a.cols(), r); };
  const auto add = [&](Index strip, Matrix& sum) {
    const auto [first, size] = piece(strip, strip_rows, p);
    Tile tile;
    auto weighted = tile.shaped(size, a.cols());
    weighted = weights.segment(first, size).asDiagonal() * a.middleRows(first, size);
    for (Index index = 0; index < divide_up(r, panel); ++index) {
      const auto [left, width] = piece(index, panel, r);
      const Index height = a.cols() - left;
      add_inner_products(sum.block(left, left, height, width), weighted.rightCols(height),
                         b.block(first, left, size, width));
    }
  };
  return parallel_sum(divide_up(p, strip_rows), work, a.cols() * r, zero, add);
}

}  // namespace

Matrix weighted_inner_products(const ConstMatrixRef& a, const Vector& weights,
                               const ConstMatrixRef& b) {
  return sum_over_strips(a, weights, b, false);
}

Matrix symmetric_inner_products(const ConstMatrixRef& a, const Vector& weights,
                                const ConstMatrixRef& b) {
  return sum_over_strips(a, weights, b, true).selfadjointView<Eigen::Lower>();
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
