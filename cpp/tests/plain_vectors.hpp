// Vectors as wide as those of AVX-512, in plain arrays. With this included first, the kernels are
// cut and tested at that width on any CPU.

#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <functional>
#include <numeric>

namespace loadstone::tests {

template <class T>
struct Plain {
  static constexpr int kSize = 64 / sizeof(T);

  template <class Operation>
  Plain with(Plain other, Operation operation) const {
    std::transform(at, at + kSize, other.at, other.at, operation);
    return other;
  }
  Plain operator+(const Plain& other) const { return with(other, std::plus<>()); }
  Plain operator-(const Plain& other) const { return with(other, std::minus<>()); }
  Plain operator*(const Plain& other) const { return with(other, std::multiplies<>()); }

  T at[kSize];
};

}  // namespace loadstone::tests

// Eigen's own arithmetic falls back on those operators. The rest is here.
namespace Eigen::internal {

using loadstone::tests::Plain;

template <class T>
struct unpacket_traits<Plain<T>> {
  using type = T;
  using half = Plain<T>;
  enum { size = Plain<T>::kSize, alignment = 1, vectorizable = false };
};

#define LOADSTONE_PLAIN_LOADS(T)                    \
  template <>                                       \
  inline Plain<T> pset1<Plain<T>>(const T& value) { \
    Plain<T> x;                                     \
    std::fill_n(x.at, x.kSize, value);              \
    return x;                                       \
  }                                                 \
  template <>                                       \
  inline Plain<T> ploadu<Plain<T>>(const T* from) { \
    Plain<T> x;                                     \
    std::copy_n(from, x.kSize, x.at);               \
    return x;                                       \
  }
LOADSTONE_PLAIN_LOADS(double)
LOADSTONE_PLAIN_LOADS(float)

template <class T>
void pstoreu(T* to, const Plain<T>& x) {
  std::copy_n(x.at, x.kSize, to);
}

template <class T>
T predux(const Plain<T>& x) {
  return std::accumulate(x.at, x.at + x.kSize, T(0));
}

// The mask is of ones and zeros, not of bits.
template <class T>
Plain<T> pcmp_eq(const Plain<T>& a, const Plain<T>& b) {
  return a.with(b, std::equal_to<>());
}

template <class T>
Plain<T> pand(const Plain<T>& mask, const Plain<T>& x) {
  return mask.with(x, [](T is_kept, T value) { return is_kept != 0 ? value : T(0); });
}

template <class T, int Size>
void ptranspose(PacketBlock<Plain<T>, Size>& square) {
  for (int i = 0; i < Size; ++i) {
    for (int j = 0; j < i; ++j) std::swap(square.packet[i].at[j], square.packet[j].at[i]);
  }
}

}  // namespace Eigen::internal

#define LOADSTONE_PACKET_OF(T) loadstone::tests::Plain<T>
#undef EIGEN_IDEAL_MAX_ALIGN_BYTES
#define EIGEN_IDEAL_MAX_ALIGN_BYTES 64
