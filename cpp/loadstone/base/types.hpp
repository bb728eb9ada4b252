#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <vector>

namespace loadstone {

using Index = Eigen::Index;
using Indices = std::vector<Index>;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using MatrixRef = Eigen::Ref<Matrix>;
using ConstMatrixRef = Eigen::Ref<const Matrix>;
// Parameters and sums are doubles. Only blocks on their way into a product may be floats.
template <class T>
using MatrixOf = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using RefOf = Eigen::Ref<MatrixOf<T>>;
template <class T>
using ConstRefOf = Eigen::Ref<const MatrixOf<T>>;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLogTwoPi = 1.8378770664093454836;

// Consecutive rows or columns.
struct Range {
  Index first;
  Index size;

  Range next() const { return {first + size, size}; }
};

template <class T>
Index length(const std::vector<T>& items) {
  return static_cast<Index>(items.size());
}

constexpr Index divide_up(Index count, Index step) { return (count + step - 1) / step; }

// The index-th piece of [0, count), cut every `step`.
inline Range piece(Index index, Index step, Index count) {
  return {index * step, std::min(step, count - index * step)};
}

}  // namespace loadstone
