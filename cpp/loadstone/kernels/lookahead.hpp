// Memory that will be read next. A product that is given this fetches a little of it in each step,
// so that waiting for memory and arithmetic overlap. Neither alone keeps a core busy.
#pragma once

#include <cstdint>

#include "loadstone/base/types.hpp"

namespace loadstone {

class Lookahead {
 public:
  // The cache lines that one step of a kernel can fetch. Wider vectors use up memory sooner.
  static constexpr int kLines = EIGEN_IDEAL_MAX_ALIGN_BYTES < 64 ? 1 : 4;

  // What one run of a kernel fetches. It is only a hint, so the addresses need not be valid.
  struct Hint {
    std::uintptr_t address;
    Index step;
    Index apart;  // the lines of one step
  };

  Lookahead() = default;
  // `count` runs of `size` bytes, `stride` apart, at about `pace` bytes for each multiplication.
  Lookahead(const void* first, Index size, Index stride, Index count, double pace)
      : run_(reinterpret_cast<std::uintptr_t>(first)),
        size_(size),
        stride_(stride),
        count_(count),
        pace_(pace) {}

  // For steps of so many multiplications. With nothing left, the hint has a step of zero.
  Hint take(Index steps, Index multiplications) {
    if (count_ <= 0 || steps == 0) return {};
    return take_some(steps, multiplications);
  }

 private:
  Hint take_some(Index steps, Index multiplications);

  std::uintptr_t run_ = 0;
  Index size_ = 0, stride_ = 0, count_ = 0, done_ = 0;
  double pace_ = 0;
};

}  // namespace loadstone
