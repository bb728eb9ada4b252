// The widest vectors of doubles and of floats that this build has. Eigen supplies the arithmetic
// for every architecture; this is the only file that names its packet layer.

#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "loadstone/base/types.hpp"

// An array stays in registers only if every loop over it is unrolled.
#if defined(__GNUC__)
#define LOADSTONE_UNROLL _Pragma("GCC unroll 32")
#else
#define LOADSTONE_UNROLL
#endif

// The tests put plain arrays here, to cover a width that the CPU lacks.
#if !defined(LOADSTONE_PACKET_OF)
#define LOADSTONE_PACKET_OF(T) typename Eigen::internal::packet_traits<T>::type
#endif

namespace loadstone::simd {

template <class T>
using PacketOf = LOADSTONE_PACKET_OF(T);
template <class T>
constexpr Index kWidthOf = sizeof(PacketOf<T>) / sizeof(T);
template <class T>
using SquareOf = Eigen::internal::PacketBlock<PacketOf<T>, kWidthOf<T>>;

using Packet = PacketOf<double>;
constexpr Index kWidth = kWidthOf<double>;

#if defined(__aarch64__)
constexpr bool kManyRegisters = true;  // 32, against 16
#else
constexpr bool kManyRegisters = kWidth == 8;
#endif
// The most that a kernel should hold, if it is to have a few to work with.
constexpr int kAccumulators = kManyRegisters ? 24 : 12;

template <class T = double>
EIGEN_ALWAYS_INLINE PacketOf<T> broadcast(std::common_type_t<T> x) {
  return Eigen::internal::pset1<PacketOf<T>>(x);
}
template <class T>
EIGEN_ALWAYS_INLINE PacketOf<T> load(const T* from) {
  return Eigen::internal::ploadu<PacketOf<T>>(from);
}
template <class T>
EIGEN_ALWAYS_INLINE void store(T* to, PacketOf<T> x) {
  Eigen::internal::pstoreu(to, x);
}
template <class P>
EIGEN_ALWAYS_INLINE P add(P a, P b) {
  return Eigen::internal::padd(a, b);
}
template <class P>
EIGEN_ALWAYS_INLINE P subtract(P a, P b) {
  return Eigen::internal::psub(a, b);
}
template <class P>
EIGEN_ALWAYS_INLINE P multiply(P a, P b) {
  return Eigen::internal::pmul(a, b);
}
template <class P>
EIGEN_ALWAYS_INLINE P multiply_add(P a, P b, P c) {
  return Eigen::internal::pmadd(a, b, c);
}
template <class P>
EIGEN_ALWAYS_INLINE P zero_if_nan(P x) {
  return Eigen::internal::pand(Eigen::internal::pcmp_eq(x, x), x);
}
template <class P>
EIGEN_ALWAYS_INLINE auto sum(P x) {
  return Eigen::internal::predux(x);
}
template <class Square>
EIGEN_ALWAYS_INLINE void transpose(Square& square) {
  Eigen::internal::ptranspose(square);
}
EIGEN_ALWAYS_INLINE void prefetch(const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);  // GCC drops a call to Eigen's wrapper, as having no effect
#else
  Eigen::internal::prefetch(static_cast<const double*>(address));
#endif
}

// Loads `count` values, at most a vector's worth, and fills up with zeros. Nothing past them is
// touched.
template <class T>
EIGEN_ALWAYS_INLINE PacketOf<T> load_first(const T* from, Index count) {
#if defined(EIGEN_VECTORIZE_AVX512)
  if constexpr (sizeof(T) == 8) {
    return _mm512_maskz_loadu_pd((1 << count) - 1, from);
  } else {
    return _mm512_maskz_loadu_ps((1 << count) - 1, from);
  }
#elif defined(EIGEN_VECTORIZE_AVX2)
  const __m256i halves = _mm256_set1_epi32(static_cast<int>(count * sizeof(T) / 4));
  const __m256i mask = _mm256_cmpgt_epi32(halves, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  if constexpr (sizeof(T) == 8) {
    return _mm256_maskload_pd(from, mask);
  } else {
    return _mm256_maskload_ps(from, mask);
  }
#else
  T values[kWidthOf<T>];
  for (Index i = 0; i < kWidthOf<T>; ++i) values[i] = i < count ? from[i] : T(0);
  return load(values);
#endif
}

template <class T>
EIGEN_ALWAYS_INLINE void store_first(T* to, PacketOf<T> x, Index count) {
#if defined(EIGEN_VECTORIZE_AVX512)
  if constexpr (sizeof(T) == 8) {
    _mm512_mask_storeu_pd(to, (1 << count) - 1, x);
  } else {
    _mm512_mask_storeu_ps(to, (1 << count) - 1, x);
  }
#else
  // AVX2 has a masked store too, but AMD's cores take longer over it than over this.
  T values[kWidthOf<T>];
  store(values, x);
  for (Index i = 0; i < kWidthOf<T>; ++i) {
    if (i < count) to[i] = values[i];
  }
#endif
}

// to[i] = sum(vectors[i]). Up to four share their shuffles, so `to` must have room for four.
template <int Count, class T>
EIGEN_ALWAYS_INLINE void store_sums(T* to, const PacketOf<T> (&vectors)[Count]) {
#if defined(EIGEN_VECTORIZE_AVX512)
  if constexpr (Count <= 4 && sizeof(T) == 8) {
    const auto paired = [](Packet a, Packet b) {
      return add(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
    };
    const auto at = [&](int i) { return vectors[std::min(i, Count - 1)]; };
    const Packet a = paired(at(0), at(1)), b = paired(at(2), at(3));
    const Packet both = add(_mm512_shuffle_f64x2(a, b, 0x88), _mm512_shuffle_f64x2(a, b, 0xdd));
    const Packet ordered = _mm512_shuffle_f64x2(both, both, 0xd8);
    return _mm256_storeu_pd(
        to, _mm256_add_pd(_mm512_castpd512_pd256(ordered), _mm512_extractf64x4_pd(ordered, 1)));
  }
#endif
  LOADSTONE_UNROLL for (int i = 0; i < Count; ++i) to[i] = sum(vectors[i]);
}

// The vectors of doubles that one vector of T fills.
template <class T>
constexpr int kWidenedPackets = kWidthOf<T> / kWidth;

// One of those.
template <class T>
EIGEN_ALWAYS_INLINE Packet widened(PacketOf<T> x, [[maybe_unused]] int part) {
  if constexpr (std::is_same_v<T, double>) {
    return x;
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    return _mm512_cvtps_pd(part == 0 ? _mm512_castps512_ps256(x) : _mm512_extractf32x8_ps(x, 1));
#elif defined(EIGEN_VECTORIZE_AVX2)
    return _mm256_cvtps_pd(part == 0 ? _mm256_castps256_ps128(x) : _mm256_extractf128_ps(x, 1));
#else
    T narrow[kWidthOf<T>];
    double wide[kWidth];
    store(narrow, x);
    for (Index i = 0; i < kWidth; ++i) wide[i] = narrow[part * kWidth + i];
    return load(wide);
#endif
  }
}

// Adds the vector's values to those in memory, which may be wider. With Ragged it adds only
// `count` of them.
template <class T, bool Ragged, class Sum>
EIGEN_ALWAYS_INLINE void add_into(Sum* to, PacketOf<T> x, [[maybe_unused]] Index count) {
  if constexpr (!std::is_same_v<T, Sum>) {
    LOADSTONE_UNROLL for (int part = 0; part < kWidenedPackets<T>; ++part) {
      add_into<Sum, Ragged>(to + part * kWidth, widened<T>(x, part),
                            std::clamp<Index>(count - part * kWidth, 0, kWidth));
    }
  } else if constexpr (Ragged) {
    store_first(to, add(x, load_first(to, count)), count);
  } else {
    store(to, add(x, load(to)));
  }
}

// to[:count] = from[:count]
inline void widen_halves(const Eigen::half* from, Index count, float* to) {
  Index i = 0;
#if defined(EIGEN_HAS_FP16_C) && defined(EIGEN_VECTORIZE_AVX)
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
#endif
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

// Two floats can take the place of one double in a kernel, unless there are no vectors at all.
constexpr bool kHasPairs = kWidenedPackets<float> == 2;

// The eight bytes at this address, in every lane: one double, or a pair of floats.
template <class T>
EIGEN_ALWAYS_INLINE PacketOf<T> broadcast_word(const T* from) {
  double word;
  std::memcpy(&word, from, sizeof word);
  const Packet words = broadcast(word);
  PacketOf<T> result;
  std::memcpy(&result, &words, sizeof result);
  return result;
}

// Stores kWidth doubles: the vector's own, or the sum of each of its pairs of floats.
template <class T>
EIGEN_ALWAYS_INLINE void store_words(double* to, PacketOf<T> x) {
  if constexpr (std::is_same_v<T, double>) {
    store(to, x);
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    const __m512i sums = _mm512_castps_si512(_mm512_add_ps(x, _mm512_movehdup_ps(x)));
    store(to, _mm512_cvtps_pd(_mm256_castsi256_ps(_mm512_cvtepi64_epi32(sums))));
#else
    T pairs[2 * kWidth] = {};
    store(pairs, x);
    for (Index i = 0; i < kWidth; ++i) to[i] = pairs[2 * i] + pairs[2 * i + 1];
#endif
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

// Calls body(first row, packets) for strips of a padded height that fit in registers.
template <class Body>
EIGEN_ALWAYS_INLINE void for_each_register_strip(Index height, Body&& body) {
  const Index packets = height / kWidth;
  for (Index first = 0, count; first < packets; first += count) {
    count = even_piece(packets - first, kAccumulators);
    with_size<kAccumulators>(count, [&](auto size) { body(first * kWidth, size); });
  }
}

}  // namespace loadstone::simd
