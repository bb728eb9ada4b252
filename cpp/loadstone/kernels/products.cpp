#include "loadstone/kernels/products.hpp"

#include <atomic>

#include "loadstone/kernels/simd.hpp"

namespace loadstone {
namespace {

using simd::kWidthOf;
using simd::PacketOf;

// Register tiles: as many accumulators as leave room for the operands.
constexpr int kProductPackets = 3;
constexpr int kProductColumns = simd::kAccumulators / kProductPackets;
constexpr int kInnerRows = simd::kManyRegisters ? 4 : 3;
constexpr int kInnerColumns = simd::kAccumulators / kInnerRows;
// Lengths of the summed index that keep the reused operand in the first-level cache.
template <class T>
constexpr Index kProductDepth = std::is_same_v<T, float> ? kFloatTerms : 128;
template <class T>
constexpr Index kInnerDepth = 4096 / sizeof(T);
// And sizes that keep the other operand in the second-level cache.
constexpr Index kProductWidth = 240;
constexpr Index kInnerHeight = 48;

EIGEN_ALWAYS_INLINE void fetch(Lookahead::Hint& hint) {
  LOADSTONE_UNROLL for (int line = 0; line < Lookahead::kLines; ++line) {
    simd::prefetch(reinterpret_cast<const void*>(hint.address + line * hint.apart));
  }
  hint.address += hint.step;
}

// With Ragged, the last packet of each column holds only `last` values.
template <int Packets, int Columns, bool Ragged, bool Fetches, class Sum, class T>
EIGEN_DONT_INLINE void product_tile(Sum* c, Index c_stride, const T* a, Index a_stride,
                                    StridedOf<T> b, Index depth, Index last, Lookahead::Hint hint) {
  constexpr Index kWidth = kWidthOf<T>;
  PacketOf<T> sums[Columns][Packets];
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) sums[j][i] = simd::broadcast<T>(0);
  }
  for (Index k = 0; k < depth; ++k, a += a_stride, b.data += b.row_stride) {
    if (Fetches && (!Ragged || hint.step > 0)) fetch(hint);
    PacketOf<T> left[Packets];
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) {
      left[i] = Ragged && i == Packets - 1 ? simd::load_first(a + i * kWidth, last)
                                           : simd::load(a + i * kWidth);
    }
    LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
      const PacketOf<T> right = simd::broadcast<T>(b.data[j * b.column_stride]);
      LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) {
        sums[j][i] = simd::multiply_add(left[i], right, sums[j][i]);
      }
    }
  }
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j, c += c_stride) {
    LOADSTONE_UNROLL for (int i = 0; i < Packets - 1; ++i) {
      simd::add_into<T, false>(c + i * kWidth, sums[j][i], kWidth);
    }
    simd::add_into<T, Ragged>(c + (Packets - 1) * kWidth, sums[j][Packets - 1], last);
  }
}

// c[rows, columns] += a[rows, depth] @ b[depth, columns], for rows that fit one register tile.
template <class Sum, class T>
void product_strip(RefOf<Sum>& c, const ConstRefOf<T>& a, const StridedOf<T>& b, Range rows,
                   Range columns, Range depth, Lookahead& next) {
  constexpr Index kWidth = kWidthOf<T>;
  const Index packets = divide_up(rows.size, kWidth), last = rows.size - (packets - 1) * kWidth;
  const Index end = columns.first + columns.size;
  const T* left = a.data() + rows.first + depth.first * a.outerStride();
  for (Index j = columns.first, size; j < end; j += size) {
    size = simd::even_piece(end - j, kProductColumns);
    StridedOf<T> right = b;
    right.data += depth.first * b.row_stride + j * b.column_stride;
    simd::with_size<kProductPackets>(packets, [&](auto p) {
      simd::with_size<kProductColumns>(size, [&](auto n) {
        constexpr int kPackets = decltype(p)::value, kColumns = decltype(n)::value;
        const Lookahead::Hint hint = next.take(depth.size, kPackets * kColumns * kWidth);
        const auto tile = last < kWidth   ? product_tile<kPackets, kColumns, true, true, Sum, T>
                          : hint.step > 0 ? product_tile<kPackets, kColumns, false, true, Sum, T>
                                          : product_tile<kPackets, kColumns, false, false, Sum, T>;
        tile(&c(rows.first, j), c.outerStride(), left, a.outerStride(), right, depth.size, last,
             hint);
      });
    });
  }
}

template <int Rows, int Columns, class T>
EIGEN_DONT_INLINE void inner_tile(T* totals, const T* a, Index a_stride, const T* b, Index b_stride,
                                  Index depth, Lookahead::Hint hint) {
  constexpr Index kWidth = kWidthOf<T>;
  PacketOf<T> sums[Columns][Rows], left[Rows];
  const Index ragged = depth % kWidth;
  LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) {
    left[i] = simd::load_first(a + i * a_stride + depth - ragged, ragged);
  }
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
    const PacketOf<T> right = simd::load_first(b + j * b_stride + depth - ragged, ragged);
    LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) sums[j][i] = simd::multiply(left[i], right);
  }
  for (const T* end = a + depth - ragged; a < end; a += kWidth, b += kWidth) {
    if (hint.step > 0) fetch(hint);
    LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) left[i] = simd::load(a + i * a_stride);
    LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
      const PacketOf<T> right = simd::load(b + j * b_stride);
      LOADSTONE_UNROLL for (int i = 0; i < Rows; ++i) {
        sums[j][i] = simd::multiply_add(left[i], right, sums[j][i]);
      }
    }
  }
  LOADSTONE_UNROLL for (int j = 0; j < Columns; ++j) {
    simd::store_sums<Rows>(totals + j * kInnerRows, sums[j]);
  }
}

// c[rows, :] += a[depth, rows].T @ b[depth, :]
template <class Sum, class T>
void inner_strip(RefOf<Sum>& c, const ConstRefOf<T>& a, const ConstRefOf<T>& b, Range rows,
                 Range depth, Lookahead& next) {
  const Index end = rows.first + rows.size, stride = c.outerStride();
  for (Index j = 0, width; j < c.cols(); j += width) {
    width = simd::even_piece(c.cols() - j, kInnerColumns);
    for (Index i = rows.first, height; i < end; i += height) {
      height = simd::even_piece(end - i, kInnerRows);
      simd::with_size<kInnerRows>(height, [&](auto m) {
        simd::with_size<kInnerColumns>(width, [&](auto n) {
          constexpr int kRows = decltype(m)::value, kColumns = decltype(n)::value;
          T totals[kColumns][kInnerRows];
          inner_tile<kRows, kColumns>(
              totals[0], a.col(i).data() + depth.first, a.outerStride(),
              b.col(j).data() + depth.first, b.outerStride(), depth.size,
              next.take(depth.size / kWidthOf<T>, kRows * kColumns * kWidthOf<T>));
          Sum* target = &c(i, j);
          for (int column = 0; column < kColumns; ++column, target += stride) {
            for (int row = 0; row < kRows; ++row) target[row] += totals[column][row];
          }
        });
      });
    }
  }
}

// With so few terms, a register tile would spend its time being set up.
constexpr int kFewTerms = 3;

template <int Terms, class Sum, class T>
void add_outer_products(RefOf<Sum>& c, const ConstRefOf<T>& a, const StridedOf<T>& b) {
  const Index rows = c.rows(), stride = a.outerStride();
  const T* __restrict left = a.data();
  for (Index j = 0; j < c.cols(); ++j) {
    T right[Terms];
    for (int k = 0; k < Terms; ++k) right[k] = b.data[k * b.row_stride + j * b.column_stride];
    Sum* __restrict target = c.col(j).data();
    for (Index i = 0; i < rows; ++i) {
      Sum sum = target[i];
      LOADSTONE_UNROLL for (int k = 0; k < Terms; ++k) sum += left[i + k * stride] * right[k];
      target[i] = sum;
    }
  }
}

template <class Sum, class T>
void any_product(RefOf<Sum>& c, const ConstRefOf<T>& a, const StridedOf<T>& b, Lookahead& next) {
  if (a.cols() >= 1 && a.cols() <= kFewTerms) {
    return simd::with_size<kFewTerms>(
        a.cols(), [&](auto terms) { add_outer_products<decltype(terms)::value>(c, a, b); });
  }
  // A short last piece would cost as much as a whole one to add to c.
  const Index pieces = divide_up(a.cols(), kProductDepth<T>);
  for (Index k = 0; k < pieces; ++k) {
    const Range depth = piece(k, divide_up(a.cols(), pieces), a.cols());
    for (Index j = 0, width; j < c.cols(); j += width) {
      width = simd::even_piece(c.cols() - j, kProductWidth);
      for (Index i = 0, size; i < c.rows(); i += size) {
        const Index left = divide_up(c.rows() - i, kWidthOf<T>);
        size = std::min(simd::even_piece(left, kProductPackets) * kWidthOf<T>, c.rows() - i);
        product_strip(c, a, b, {i, size}, {j, width}, depth, next);
      }
    }
  }
}

template <class T>
void any_upper_gram(MatrixRef& c, const ConstRefOf<T>& a, Lookahead& next) {
  const Index p = a.rows();
  constexpr Index kWidth = kWidthOf<T>, kStrip = kProductPackets * kWidth;
  const StridedOf<T> turned = a.transpose();
  for (Index k = 0; k < divide_up(a.cols(), kProductDepth<T>); ++k) {
    const Range depth = piece(k, kProductDepth<T>, a.cols());
    for (Index left = 0; left < p; left += kProductWidth) {
      const Index right = std::min(left + kProductWidth, p);
      for (Index i = 0; i < right; i += kStrip) {
        // A staircase along the diagonal, then the rest of the strip at full height.
        Index j = std::max(i, left);
        for (; j < std::min(i + kStrip - kWidth, right); j += kWidth) {
          const Index end = std::min(j + kWidth, right);
          product_strip(c, a, turned, {i, end - i}, {j, end - j}, depth, next);
        }
        product_strip(c, a, turned, {i, std::min(kStrip, p - i)}, {j, right - j}, depth, next);
      }
    }
  }
}

template <class Sum, class T>
void any_inner_products(RefOf<Sum>& c, const ConstRefOf<T>& a, const ConstRefOf<T>& b,
                        Lookahead& next) {
  const Index pieces = divide_up(a.rows(), kInnerDepth<T>);
  for (Index k = 0; k < pieces; ++k) {
    const Range depth = piece(k, 16 * divide_up(a.rows(), 16 * pieces), a.rows());
    for (Index top = 0; top < c.rows(); top += kInnerHeight) {
      inner_strip(c, a, b, {top, std::min(kInnerHeight, c.rows() - top)}, depth, next);
    }
  }
}

template <class T>
void any_powers(double* sums, double* squares, const ConstRefOf<T>& a, const double* weights) {
  using namespace simd;
  constexpr int kParts = kWidenedPackets<T>, kPackets = 4 / kParts;
  constexpr Index kStrip = kPackets * kWidthOf<T>;
  const auto add_strip = [&](Index first, auto is_ragged) {
    constexpr bool kRagged = decltype(is_ragged)::value;
    const auto left = [&](Index done, Index most) {
      return std::clamp<Index>(a.rows() - first - done, 0, most);
    };
    Packet firsts[4], seconds[4];
    LOADSTONE_UNROLL for (int i = 0; i < 4; ++i) firsts[i] = seconds[i] = broadcast(0);
    const T* column = a.data() + first;
    for (Index j = 0; j < a.cols(); ++j, column += a.outerStride()) {
      const Packet weight = broadcast(weights ? weights[j] : 1.0);
      LOADSTONE_UNROLL for (int i = 0; i < 4; ++i) {
        const Index start = i / kParts * kWidthOf<T>;
        const Packet x = widened<T>(
            kRagged ? load_first(column + start, left(start, kWidthOf<T>)) : load(column + start),
            i % kParts);
        const Packet weighted = multiply(weight, x);
        firsts[i] = add(firsts[i], weighted);
        seconds[i] = multiply_add(weighted, x, seconds[i]);
      }
    }
    LOADSTONE_UNROLL for (int i = 0; i < 4; ++i) {
      add_into<double, kRagged>(sums + first + i * kWidth, firsts[i], left(i * kWidth, kWidth));
      add_into<double, kRagged>(squares + first + i * kWidth, seconds[i], left(i * kWidth, kWidth));
    }
  };
  Index first = 0;
  for (; first + kStrip <= a.rows(); first += kStrip) add_strip(first, std::false_type{});
  if (first < a.rows()) add_strip(first, std::true_type{});
}

// With Ragged, the square is cut to `rows` x `columns`.
template <bool Ragged, class T>
EIGEN_ALWAYS_INLINE void transpose_square(T* to, Index to_stride, const T* from, Index from_stride,
                                          Index rows, Index columns) {
  simd::SquareOf<T> square;
  LOADSTONE_UNROLL for (int k = 0; k < kWidthOf<T>; ++k) {
    square.packet[k] = Ragged ? simd::load_first(from + k * from_stride, k < columns ? rows : 0)
                              : simd::load(from + k * from_stride);
  }
  simd::transpose(square);
  LOADSTONE_UNROLL for (int k = 0; k < kWidthOf<T>; ++k) {
    if (!Ragged) simd::store(to + k * to_stride, square.packet[k]);
    if (Ragged && k < rows) simd::store_first(to + k * to_stride, square.packet[k], columns);
  }
}

// `from` is rows x columns.
template <class T>
void any_transpose(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
                   Index columns) {
  constexpr Index kWidth = kWidthOf<T>;
  for (Index j = 0; j < columns; j += kWidth) {
    const Index width = std::min(kWidth, columns - j);
    for (Index i = 0; i < rows; i += kWidth) {
      const Index height = std::min(kWidth, rows - i);
      T* target = to + j + i * to_stride;
      const T* source = from + i + j * from_stride;
      if (width == kWidth && height == kWidth) {
        transpose_square<false>(target, to_stride, source, from_stride, height, width);
      } else if (kWidth >= 8 && height * width > 2 * kWidth) {
        transpose_square<true>(target, to_stride, source, from_stride, height, width);
      } else {
        for (Index b = 0; b < width; ++b) {
          for (Index a = 0; a < height; ++a)
            target[b + a * to_stride] = source[a + b * from_stride];
        }
      }
    }
  }
}

}  // namespace

void add_product(MatrixRef c, const ConstMatrixRef& a, Strided b, Lookahead&& next) {
  any_product(c, a, b, next);
}
void add_product(MatrixRef c, const ConstRefOf<float>& a, StridedOf<float> b, Lookahead&& next) {
  any_product(c, a, b, next);
}
void add_product(RefOf<float> c, const ConstRefOf<float>& a, StridedOf<float> b, Lookahead&& next) {
  any_product(c, a, b, next);
}

void add_inner_products(MatrixRef c, const ConstMatrixRef& a, const ConstMatrixRef& b,
                        Lookahead&& next) {
  any_inner_products(c, a, b, next);
}
void add_inner_products(MatrixRef c, const ConstRefOf<float>& a, const ConstRefOf<float>& b,
                        Lookahead&& next) {
  any_inner_products(c, a, b, next);
}
void add_inner_products(RefOf<float> c, const ConstRefOf<float>& a, const ConstRefOf<float>& b,
                        Lookahead&& next) {
  any_inner_products(c, a, b, next);
}

void add_upper_gram(MatrixRef c, const ConstMatrixRef& a, Lookahead&& next) {
  any_upper_gram(c, a, next);
}
void add_upper_gram(MatrixRef c, const ConstRefOf<float>& a, Lookahead&& next) {
  any_upper_gram(c, a, next);
}

void add_powers(double* sums, double* squares, const ConstMatrixRef& a, const double* weights) {
  any_powers(sums, squares, a, weights);
}
void add_powers(double* sums, double* squares, const ConstRefOf<float>& a, const double* weights) {
  any_powers(sums, squares, a, weights);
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
  any_transpose(to.data(), to.outerStride(), from.data(), from.outerStride(), from.rows(),
                from.cols());
}

void transpose(RefOf<float> to, const ConstRefOf<float>& from) {
  any_transpose(to.data(), to.outerStride(), from.data(), from.outerStride(), from.rows(),
                from.cols());
}

void mirror_upper(MatrixRef square) {
  constexpr Index kPanel = 16;
  for (Index index = 0; index < divide_up(square.cols(), kPanel); ++index) {
    const auto [first, size] = piece(index, kPanel, square.cols());
    transpose(square.block(first, 0, size, first), square.block(0, first, first, size));
    for (Index j = first; j < first + size; ++j) {
      for (Index i = first; i < j; ++i) square(j, i) = square(i, j);
    }
  }
}

void transpose_pairs(RefOf<float> to, const ConstRefOf<float>& from) {
  // Each pair moves as the bits of one double. The fences keep the compiler from assuming that
  // those doubles and the caller's floats are different memory.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  any_transpose(reinterpret_cast<double*>(to.data()), to.outerStride() / 2,
                reinterpret_cast<const double*>(from.data()), from.outerStride() / 2,
                from.rows() / 2, from.cols());
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace loadstone
