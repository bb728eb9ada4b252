// Matrix products for operands that are already in cache, one of them thin.
//
// A general product first packs its operands. With ten or twenty columns that costs as much as
// the arithmetic, and the block reader has just done the same work. These kernels read in place
// and put the vector lanes along the long side, so no size needs padding. They use one thread.

#pragma once

#include "loadstone/base/types.hpp"
#include "loadstone/kernels/lookahead.hpp"

namespace loadstone {

// A matrix with any strides: a block, or a transpose.
struct Strided {
  template <class Dense>
  Strided(const Dense& matrix)
      : data(matrix.data()), row_stride(matrix.rowStride()), column_stride(matrix.colStride()) {}

  const double* data;
  Index row_stride;
  Index column_stride;
};

// c += a @ b
void add_product(MatrixRef c, const ConstMatrixRef& a, Strided b, Lookahead&& next = {});

// c += a.T @ b
void add_inner_products(MatrixRef c, const ConstMatrixRef& a, const ConstMatrixRef& b,
                        Lookahead&& next = {});

// c += a @ a.T on and above the diagonal. Entries just below it change too.
void add_upper_gram(MatrixRef c, const ConstMatrixRef& a, Lookahead&& next = {});

// a @ b
Matrix product(const ConstMatrixRef& a, const ConstMatrixRef& b);

// a.T @ b
Matrix inner_products(const ConstMatrixRef& a, const ConstMatrixRef& b);

// to = from.T
void transpose(MatrixRef to, const ConstMatrixRef& from);

// Scratch space whose columns start on cache lines, an odd number of lines apart, so that a walk
// along a row does not keep hitting the same cache sets.
class Tile {
 public:
  Eigen::Map<Matrix, 0, Eigen::OuterStride<>> shaped(Index rows, Index columns) {
    const Index stride = 8 * (divide_up(rows, 8) | 1);
    // Eigen's resize leaves a freed pointer behind if memory runs out.
    if (storage_.size() < stride * columns) storage_ = Vector(stride * columns);
    return {storage_.data(), rows, columns, Eigen::OuterStride<>(stride)};
  }

 private:
  Vector storage_;
};

}  // namespace loadstone
