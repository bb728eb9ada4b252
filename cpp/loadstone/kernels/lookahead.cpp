#include "loadstone/kernels/lookahead.hpp"

namespace loadstone {

// A step fetches from several runs side by side, or from several places in the last one.
Lookahead::Hint Lookahead::take_some(Index steps, Index multiplications) {
  const Index runs = count_ > 1 ? kLines : 1, fetches = steps * kLines / runs;
  const Index left = size_ - done_;
  const auto usual = static_cast<Index>(std::min(64.0, 1 + pace_ * multiplications / kLines));
  const Index step = 2 * left < 3 * usual * fetches ? divide_up(left, fetches) : usual;
  const Hint hint{run_ + done_, step, runs > 1 ? stride_ : step * steps};
  if ((done_ += step * fetches) >= size_) run_ += runs * stride_, done_ = 0, count_ -= runs;
  return hint;
}

}  // namespace loadstone
