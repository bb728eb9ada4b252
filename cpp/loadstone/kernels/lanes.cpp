#include "loadstone/kernels/lanes.hpp"

#include "loadstone/kernels/simd.hpp"

namespace loadstone {
namespace {

// The sum over k < count of the products of columns left(k) and right(k), kept in registers.
template <class Left, class Right>
EIGEN_ALWAYS_INLINE Lane sum_of_products(Index count, Left&& left, Right&& right) {
  constexpr int kPackets = kLanes / simd::kWidth;
  simd::Packet sums[kPackets];
  LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) sums[i] = simd::broadcast(0);
  for (Index k = 0; k < count; ++k) {
    const double *a = left(k).data(), *b = right(k).data();
    LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
      sums[i] = simd::multiply_add(simd::load(a + i * simd::kWidth),
                                   simd::load(b + i * simd::kWidth), sums[i]);
    }
  }
  Lane result;
  LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i)
      simd::store(&result[i * simd::kWidth], sums[i]);
  return result;
}

template <class Triangle>
auto entry(Triangle& matrix, Index row, Index column) {
  return matrix.col(packed(row, column));
}

}  // namespace

void factorise(Lanes& matrix, Index size) {
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b <= a; ++b) {
      const Lane rest =
          entry(matrix, a, b).array() - sum_of_products(
                                            b, [&](Index k) { return entry(matrix, a, k); },
                                            [&](Index k) { return entry(matrix, b, k); });
      if (b < a) {
        entry(matrix, a, b) = rest * entry(matrix, b, b).array();
      } else {
        entry(matrix, a, a) = rest.max(1e-30).sqrt().inverse();
      }
    }
  }
}

Lane log_determinant(const Lanes& factor, Index size) {
  constexpr Index kSafeProduct = 12;
  Lane total = Lane::Zero();
  for (Index first = 0; first < size; first += kSafeProduct) {
    Lane product = Lane::Ones();
    for (Index a = first; a < std::min(first + kSafeProduct, size); ++a) {
      product *= entry(factor, a, a).array();
    }
    total -= 2 * product.log();
  }
  return total;
}

void solve_lower(const Lanes& factor, Lanes& x) {
  for (Index a = 0; a < x.cols(); ++a) {
    const Lane known = sum_of_products(
        a, [&](Index k) { return entry(factor, a, k); }, [&](Index k) { return x.col(k); });
    x.col(a) = (x.col(a).array() - known) * entry(factor, a, a).array();
  }
}

void solve_upper(const Lanes& factor, Lanes& x) {
  for (Index a = x.cols() - 1; a >= 0; --a) {
    const Lane known = sum_of_products(
        x.cols() - 1 - a, [&](Index k) { return entry(factor, a + 1 + k, a); },
        [&](Index k) { return x.col(a + 1 + k); });
    x.col(a) = (x.col(a).array() - known) * entry(factor, a, a).array();
  }
}

void invert(Lanes& factor, Index size) {
  // First R = C^-1, then R' R. Each entry is overwritten after its last use.
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b < a; ++b) {
      const Lane sum = sum_of_products(
          a - b, [&](Index k) { return entry(factor, a, b + k); },
          [&](Index k) { return entry(factor, b + k, b); });
      entry(factor, a, b) = -sum * entry(factor, a, a).array();
    }
  }
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b <= a; ++b) {
      entry(factor, a, b) = sum_of_products(
          size - a, [&](Index k) { return entry(factor, a + k, a); },
          [&](Index k) { return entry(factor, a + k, b); });
    }
  }
}

}  // namespace loadstone
