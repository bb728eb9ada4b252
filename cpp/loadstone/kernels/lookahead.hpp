// Memory that will be read next. A product that is given this fetches a little of it in each step,
// so that waiting for memory and arithmetic overlap. Neither alone keeps a core busy.
#pragma once

#include <cstdint>

#include "loadstone/base/types.hpp"

namespace loadstone {

class Lookahead {
 public:
  // What one run of a kernel fetches. It is only a hint, so the addresses need not be valid.
  struct Hint {
    std::uintptr_t address;
    Index step;
  };

  Lookahead() = default;
  // `count` runs of `size` bytes, `stride` apart, at about `pace` bytes for each step of a kernel.
  Lookahead(const void* first, Index size, Index stride, Index count, Index pace)
      : run_(reinterpret_cast<std::uintptr_t>(first)),
        size_(size),
        stride_(stride),
        count_(count),
        pace_(pace) {}

  // With nothing left, the hint is for `idle`, which must be in cache.
  Hint take(Index steps, const void* idle) {
    if (count_ == 0 || steps == 0) return {reinterpret_cast<std::uintptr_t>(idle), 0};
    const Index left = size_ - done_;
    const Index step = 2 * left < 3 * pace_ * steps ? divide_up(left, steps) : pace_;
    const Hint hint{run_ + done_, step};
    if ((done_ += step * steps) >= size_) run_ += stride_, done_ = 0, --count_;
    return hint;
  }

 private:
  std::uintptr_t run_ = 0;
  Index size_ = 0, stride_ = 0, count_ = 0, pace_ = 0, done_ = 0;
};

}  // namespace loadstone
