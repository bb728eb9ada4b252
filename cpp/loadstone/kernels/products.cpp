#include "loadstone/kernels/products.hpp"

#include "loadstone/kernels/simd.hpp"

namespace loadstone {
namespace {

using simd::kWidth;
using simd::Packet;

// Register tiles: as many accumulators as leave room for the operands.
constexpr int kProductPackets = 3;
constexpr int kProductColumns = simd::kManyRegisters ? 8 : 4;
constexpr int kInnerRows = simd::kManyRegisters ? 4 : 3;
constexpr int kInnerColumns = simd::kManyRegisters ? 6 : 4;
// Lengths of the summed index that keep the reused operand in the first-level cache.
constexpr Index kProductDepth = 128;
constexpr Index kInnerDepth = 512;
// And sizes that keep the other operand in the second-level cache.
constexpr Index kProductWidth = 240;
constexpr Index kInnerHeight = 48;

EIGEN_ALWAYS_INLINE void fetch(Lookahead::Hint& hint) {
  simd::prefetch(reinterpret_cast<const void*>(hint.address));
  hint.address += hint.step;
}

// With Ragged, the last packet of each column holds only `last` values.
template <int Packets, int Columns, bool Ragged>
EIGEN_DONT_INLINE void product_tile(double* c, Index c_stride, const double* a, Index a_stride,
                                    Strided b, Index depth, Index last, Lookahead::Hint hint) {
  const auto load = [last](const double* column, int i) {
    return Ragged && i == Packets - 1 ? simd::load_first(column + i * kWidth, last)
                                      : simd::load(column + i * kWidth);
  };
  Packet sums[Columns][Packets];
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) sums[j][i] = simd::broadcast(0);
  }
  for (Index k = 0; k < depth; ++k, a += a_stride, b.data += b.row_stride) {
    fetch(hint);
    Packet left[Packets];
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) left[i] = load(a, i);
    LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
      const Packet right = simd::broadcast(b.data[j * b.column_stride]);
      LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) {
        sums[j][i] = simd::multiply_add(left[i], right, sums[j][i]);
      }
    }
  }
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j, c += c_stride) {
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) {
      const Packet total = simd::add(sums[j][i], load(c, i));
      if (Ragged && i == Packets - 1) {
        simd::store_first(c + i * kWidth, total, last);
      } else {
        simd::store(c + i * kWidth, total);
      }
    }
  }
}

// c[rows, columns] += a[rows, depth] @ b[depth, columns], for rows that fit one register tile.
void product_strip(MatrixRef& c, const ConstMatrixRef& a, const Strided& b, Range rows,
                   Range columns, Range depth, Lookahead& next) {
  const Index packets = divide_up(rows.size, kWidth), last = rows.size - (packets - 1) * kWidth;
  const Index end = columns.first + columns.size;
  const double* left = a.data() + rows.first + depth.first * a.outerStride();
  for (Index j = columns.first, size; j < end; j += size) {
    size = simd::even_piece(end - j, kProductColumns);
    Strided right = b;
    right.data += depth.first * b.row_stride + j * b.column_stride;
    simd::with_size<kProductPackets>(packets, [&](auto p) {
      simd::with_size<kProductColumns>(size, [&](auto n) {
        constexpr int kPackets = decltype(p)::value, kColumns = decltype(n)::value;
        const auto tile = last < kWidth ? product_tile<kPackets, kColumns, true>
                                        : product_tile<kPackets, kColumns, false>;
        tile(&c(rows.first, j), c.outerStride(), left, a.outerStride(), right, depth.size, last,
             next.take(depth.size, left));
      });
    });
  }
}

template <int Rows, int Columns>
EIGEN_DONT_INLINE void inner_tile(double* c, Index c_stride, const double* a, Index a_stride,
                                  const double* b, Index b_stride, Index depth,
                                  Lookahead::Hint hint) {
  Packet sums[Columns][Rows], left[Rows];
  const Index ragged = depth % kWidth;
  LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) {
    left[i] = simd::load_first(a + i * a_stride + depth - ragged, ragged);
  }
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
    const Packet right = simd::load_first(b + j * b_stride + depth - ragged, ragged);
    LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) sums[j][i] = simd::multiply(left[i], right);
  }
  for (const double* end = a + depth - ragged; a < end; a += kWidth, b += kWidth) {
    fetch(hint);
    LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) left[i] = simd::load(a + i * a_stride);
    LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
      const Packet right = simd::load(b + j * b_stride);
      LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) {
        sums[j][i] = simd::multiply_add(left[i], right, sums[j][i]);
      }
    }
  }
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
    LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) c[i + j * c_stride] += simd::sum(sums[j][i]);
  }
}

// c[rows, :] += a[depth, rows].T @ b[depth, :]
void inner_strip(MatrixRef& c, const ConstMatrixRef& a, const ConstMatrixRef& b, Range rows,
                 Range depth, Lookahead& next) {
  const Index end = rows.first + rows.size;
  for (Index j = 0, width; j < c.cols(); j += width) {
    width = simd::even_piece(c.cols() - j, kInnerColumns);
    for (Index i = rows.first, height; i < end; i += height) {
      height = simd::even_piece(end - i, kInnerRows);
      simd::with_size<kInnerRows>(height, [&](auto m) {
        simd::with_size<kInnerColumns>(width, [&](auto n) {
          inner_tile<decltype(m)::value, decltype(n)::value>(
              &c(i, j), c.outerStride(), a.col(i).data() + depth.first, a.outerStride(),
              b.col(j).data() + depth.first, b.outerStride(), depth.size,
              next.take(depth.size / kWidth, c.data()));
        });
      });
    }
  }
}

// With so few terms, a register tile would spend its time being set up.
constexpr int kFewTerms = 3;

template <int Terms>
void add_outer_products(MatrixRef& c, const ConstMatrixRef& a, const Strided& b) {
  const Index rows = c.rows(), stride = a.outerStride();
  const double* __restrict left = a.data();
  for (Index j = 0; j < c.cols(); ++j) {
    double right[Terms];
    for (int k = 0; k < Terms; ++k) right[k] = b.data[k * b.row_stride + j * b.column_stride];
    double* __restrict target = c.col(j).data();
    for (Index i = 0; i < rows; ++i) {
      double sum = target[i];
      LOADSTONE_UNROLL for (int k = 0; k < Terms; ++k) sum += left[i + k * stride] * right[k];
      target[i] = sum;
    }
  }
}

}  // namespace

void add_product(MatrixRef c, const ConstMatrixRef& a, Strided b, Lookahead&& next) {
  if (a.cols() >= 1 && a.cols() <= kFewTerms) {
    return simd::with_size<kFewTerms>(
        a.cols(), [&](auto terms) { add_outer_products<decltype(terms)::value>(c, a, b); });
  }
  for (Index k = 0; k < divide_up(a.cols(), kProductDepth); ++k) {
    for (Index j = 0, width; j < c.cols(); j += width) {
      width = simd::even_piece(c.cols() - j, kProductWidth);
      for (Index i = 0, size; i < c.rows(); i += size) {
        const Index packets = simd::even_piece(divide_up(c.rows() - i, kWidth), kProductPackets);
        size = std::min(packets * kWidth, c.rows() - i);
        product_strip(c, a, b, {i, size}, {j, width}, piece(k, kProductDepth, a.cols()), next);
      }
    }
  }
}

void add_upper_gram(MatrixRef c, const ConstMatrixRef& a, Lookahead&& next) {
  const Index p = a.rows();
  constexpr Index kStrip = kProductPackets * kWidth;
  for (Index k = 0; k < divide_up(a.cols(), kProductDepth); ++k) {
    const Range depth = piece(k, kProductDepth, a.cols());
    for (Index left = 0; left < p; left += kProductWidth) {
      const Index right = std::min(left + kProductWidth, p);
      for (Index i = 0; i < right; i += kStrip) {
        // A staircase along the diagonal, then the rest of the strip at full height.
        Index j = std::max(i, left);
        for (; j < std::min(i + kStrip - kWidth, right); j += kWidth) {
          const Index end = std::min(j + kWidth, right);
          product_strip(c, a, a.transpose(), {i, end - i}, {j, end - j}, depth, next);
        }
        product_strip(c, a, a.transpose(), {i, std::min(kStrip, p - i)}, {j, right - j}, depth,
                      next);
      }
    }
  }
}

void add_inner_products(MatrixRef c, const ConstMatrixRef& a, const ConstMatrixRef& b,
                        Lookahead&& next) {
  for (Index k = 0; k < divide_up(a.rows(), kInnerDepth); ++k) {
    const Range depth = piece(k, kInnerDepth, a.rows());
    for (Index top = 0; top < c.rows(); top += kInnerHeight) {
      inner_strip(c, a, b, {top, std::min(kInnerHeight, c.rows() - top)}, depth, next);
    }
  }
}

Matrix product(const ConstMatrixRef& a, const ConstMatrixRef& b) {
  Matrix c = Matrix::Zero(a.rows(), b.cols());
  add_product(c, a, b);
  return c;
}

Matrix inner_products(const ConstMatrixRef& a, const ConstMatrixRef& b) {
  Matrix c = Matrix::Zero(a.cols(), b.cols());
  add_inner_products(c, a, b);
  return c;
}

void transpose(MatrixRef to, const ConstMatrixRef& from) {
  const Index rows = from.rows() / kWidth * kWidth, columns = from.cols() / kWidth * kWidth;
  const Index from_stride = from.outerStride(), to_stride = to.outerStride();
  for (Index j = 0; j < columns; j += kWidth) {
    const double* source = from.col(j).data();
    double* target = to.data() + j;
    for (Index i = 0; i < rows; i += kWidth) {
      simd::Square square;
      LOADSTONE_UNROLL for (int k = 0; k < kWidth; ++k) {
        square.packet[k] = simd::load(source + i + k * from_stride);
      }
      simd::transpose(square);
      LOADSTONE_UNROLL for (int k = 0; k < kWidth; ++k) {
        simd::store(target + (i + k) * to_stride, square.packet[k]);
      }
    }
  }
  to.rightCols(from.rows() - rows) = from.bottomRows(from.rows() - rows).transpose();
  for (Index j = columns; j < from.cols(); ++j) to.row(j).head(rows) = from.col(j).head(rows);
}

}  // namespace loadstone
