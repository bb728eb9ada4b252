// The widest vector of doubles that this build has. Eigen supplies the arithmetic for every
// architecture; this is the only file that names its packet layer.

#pragma once

#include <type_traits>
#include <utility>

#include "loadstone/base/types.hpp"

namespace loadstone::simd {

using Packet = Eigen::internal::packet_traits<double>::type;
constexpr Index kWidth = Eigen::internal::packet_traits<double>::size;
using Square = Eigen::internal::PacketBlock<Packet, kWidth>;

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
constexpr bool kManyRegisters = true;  // 32, against 16
#else
constexpr bool kManyRegisters = false;
#endif

EIGEN_ALWAYS_INLINE Packet broadcast(double x) { return Eigen::internal::pset1<Packet>(x); }
EIGEN_ALWAYS_INLINE Packet load(const double* from) {
  return Eigen::internal::ploadu<Packet>(from);
}
EIGEN_ALWAYS_INLINE void store(double* to, Packet x) { Eigen::internal::pstoreu(to, x); }
EIGEN_ALWAYS_INLINE Packet add(Packet a, Packet b) { return Eigen::internal::padd(a, b); }
EIGEN_ALWAYS_INLINE Packet subtract(Packet a, Packet b) { return Eigen::internal::psub(a, b); }
EIGEN_ALWAYS_INLINE Packet multiply(Packet a, Packet b) { return Eigen::internal::pmul(a, b); }
EIGEN_ALWAYS_INLINE Packet multiply_add(Packet a, Packet b, Packet c) {
  return Eigen::internal::pmadd(a, b, c);
}
EIGEN_ALWAYS_INLINE Packet zero_if_nan(Packet x) {
  return Eigen::internal::pand(Eigen::internal::pcmp_eq(x, x), x);
}
EIGEN_ALWAYS_INLINE double sum(Packet x) { return Eigen::internal::predux(x); }
EIGEN_ALWAYS_INLINE void transpose(Square& square) { Eigen::internal::ptranspose(square); }
EIGEN_ALWAYS_INLINE void prefetch(const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);  // GCC drops a call to Eigen's wrapper, as having no effect
#else
  Eigen::internal::prefetch(static_cast<const double*>(address));
#endif
}

// Loads `count` <= kWidth values and fills up with zeros. Nothing past them is touched.
EIGEN_ALWAYS_INLINE Packet load_first(const double* from, Index count) {
#if defined(EIGEN_VECTORIZE_AVX2) && !defined(EIGEN_VECTORIZE_AVX512)
  return _mm256_maskload_pd(
      from, _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), _mm256_setr_epi64x(0, 1, 2, 3)));
#else
  double values[kWidth];
  for (Index i = 0; i < kWidth; ++i) values[i] = i < count ? from[i] : 0.0;
  return load(values);
#endif
}

EIGEN_ALWAYS_INLINE void store_first(double* to, Packet x, Index count) {
  double values[kWidth];
  store(values, x);
  for (Index i = 0; i < kWidth; ++i) {
    if (i < count) to[i] = values[i];
  }
}

// Calls body(std::integral_constant<int, size>) for a run-time size in 1..Largest, so that a
// kernel's accumulators can be an array of registers.
template <int Largest, class Body>
EIGEN_ALWAYS_INLINE void with_size(Index size, Body&& body) {
  if constexpr (Largest > 1) {
    if (size < Largest) return with_size<Largest - 1>(size, std::forward<Body>(body));
  }
  body(std::integral_constant<int, Largest>{});
}

// The size of the next piece when `left` items are cut evenly into pieces of at most `largest`.
inline Index even_piece(Index left, Index largest) {
  return left >= 2 * largest ? largest : left > largest ? (left + 1) / 2 : left;
}

}  // namespace loadstone::simd

// An array stays in registers only if every loop over it is unrolled.
#if defined(__GNUC__)
#define LOADSTONE_UNROLL _Pragma("GCC unroll 16")
#else
#define LOADSTONE_UNROLL
#endif
