// Random numbers that are the same on every platform. The standard fixes its engines' output but
// not its distributions'.

#pragma once

#include <cmath>
#include <cstdint>
#include <random>

#include "loadstone/types.hpp"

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
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(6.283185307179586 * uniform());
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace loadstone
