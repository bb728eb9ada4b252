// Random numbers that are the same on every platform. The standard fixes its engines' output but
// not its distributions'.

#pragma once

#include <cmath>
#include <cstdint>
#include <random>

#include "loadstone/base/types.hpp"

namespace loadstone {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // A generator of its own for a task that may run in any order with others.
  Random split() { return Random(engine_()); }
  // In (0, 1).
  double uniform() { return (static_cast<double>(engine_() >> 12) + 0.5) * 0x1p-52; }
  // In [0, count).
  Index below(Index count) { return static_cast<Index>(engine_() % count); }
  // Many at once, by the polar method, whose logarithms then go in vectors.
  void fill_normal(Eigen::Ref<Vector> values) {
    using Batch = Eigen::Array<double, 64, 1>;
    Eigen::Array<double, 64, 2> pairs;
    for (Index done = 0; done < values.size(); done += pairs.size()) {
      for (Index i = 0; i < pairs.rows();) {
        const std::uint64_t bits = engine_();
        const double x = pairs(i, 0) = (static_cast<double>(bits >> 32) + 0.5) * 0x1p-31 - 1;
        const double y = pairs(i, 1) = (static_cast<std::uint32_t>(bits) + 0.5) * 0x1p-31 - 1;
        i += x * x + y * y < 1;
      }
      const Batch squares = pairs.col(0).square() + pairs.col(1).square();
      const Batch scales = (-2 * squares.log() / squares).sqrt();
      for (Index side : {0, 1}) pairs.col(side) *= scales;
      std::copy_n(pairs.data(), std::min(pairs.size(), values.size() - done), &values[done]);
    }
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(6.283185307179586 * uniform());
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace loadstone
