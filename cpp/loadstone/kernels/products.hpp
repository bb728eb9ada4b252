// Matrix products for operands that are already in cache, one of them thin.
//
// A general product first packs its operands. With ten or twenty columns that costs as much as
// the arithmetic, and the block reader has just done the same work. These kernels read in place
// and put the vector lanes along the long side, so no size needs padding. They use one thread.
//
// Operands may be floats, which go twice as fast. A few hundred terms are then summed in floats,
// and those sums are added to the result, which is usually of doubles.

#pragma once

#include "loadstone/base/types.hpp"
#include "loadstone/kernels/lookahead.hpp"

namespace loadstone {

// A matrix with any strides: a block, or a transpose.
template <class T>
struct StridedOf {
  template <class Dense>
  StridedOf(const Dense& matrix)
      : data(matrix.data()), row_stride(matrix.rowStride()), column_stride(matrix.colStride()) {}

  const T* data;
  Index row_stride;
  Index column_stride;
};
using Strided = StridedOf<double>;

// The most terms that are summed in floats. Products of bytes are exact up to here.
constexpr Index kFloatTerms = 256;

// The height of a register tile. Blocks whose height is a multiple of it are the quickest.
template <class T = double>
constexpr Index kTileHeight = 3 * std::max<Index>(32, EIGEN_IDEAL_MAX_ALIGN_BYTES) / sizeof(T);

// c += a @ b
void add_product(MatrixRef c, const ConstMatrixRef& a, Strided b, Lookahead&& next = {});
void add_product(MatrixRef c, const ConstRefOf<float>& a, StridedOf<float> b,
                 Lookahead&& next = {});
void add_product(RefOf<float> c, const ConstRefOf<float>& a, StridedOf<float> b,
                 Lookahead&& next = {});

// c += a.T @ b
void add_inner_products(MatrixRef c, const ConstMatrixRef& a, const ConstMatrixRef& b,
                        Lookahead&& next = {});
void add_inner_products(MatrixRef c, const ConstRefOf<float>& a, const ConstRefOf<float>& b,
                        Lookahead&& next = {});
void add_inner_products(RefOf<float> c, const ConstRefOf<float>& a, const ConstRefOf<float>& b,
                        Lookahead&& next = {});

// c += a @ a.T on and above the diagonal. Entries just below it change too.
void add_upper_gram(MatrixRef c, const ConstMatrixRef& a, Lookahead&& next = {});
void add_upper_gram(MatrixRef c, const ConstRefOf<float>& a, Lookahead&& next = {});

// sums += a @ w, and squares += a**2 @ w, all in doubles. Null weights are ones.
void add_powers(double* sums, double* squares, const ConstMatrixRef& a, const double* weights);
void add_powers(double* sums, double* squares, const ConstRefOf<float>& a, const double* weights);

// a @ b
Matrix product(const ConstMatrixRef& a, const ConstMatrixRef& b);

// a.T @ b
Matrix inner_products(const ConstMatrixRef& a, const ConstMatrixRef& b);

// to = from.T
void transpose(MatrixRef to, const ConstMatrixRef& from);
void transpose(RefOf<float> to, const ConstRefOf<float>& from);

// Copies what is above the diagonal to below it.
void mirror_upper(MatrixRef square);

// The same as `transpose` for pairs of floats: to[2 j + s, i] = from[2 i + s, j], for s of 0 and 1.
// Both have an even height and stride.
void transpose_pairs(RefOf<float> to, const ConstRefOf<float>& from);

// Scratch space whose columns start on cache lines, an odd number of lines apart, so that a walk
// along a row does not keep hitting the same cache sets.
template <class T>
class TileOf {
 public:
  Eigen::Map<MatrixOf<T>, 0, Eigen::OuterStride<>> shaped(Index rows, Index columns) {
    constexpr Index kLine = 64 / sizeof(T);
    const Index stride = kLine * (divide_up(rows, kLine) | 1);
    // Eigen's resize leaves a freed pointer behind if memory runs out.
    if (storage_.size() < stride * columns) storage_ = MatrixOf<T>(stride, columns);
    return {storage_.data(), rows, columns, Eigen::OuterStride<>(stride)};
  }

 private:
  MatrixOf<T> storage_;
};
using Tile = TileOf<double>;

}  // namespace loadstone
