#include "loadstone/solver/lbfgs.hpp"

namespace loadstone {

bool LbfgsMemory::learn(Matrix step, Matrix fall) {
  // A large problem remembers as many steps as fit in 32 MB, but no fewer than this.
  constexpr Index kMemoryCells = 2'000'000, kFewestSteps = 6;
  const double curvature = dot(step, fall);
  if (!(curvature > 0)) return false;
  const Index room = std::clamp(divide_up(kMemoryCells, step.size()), kFewestSteps, most_steps_);
  if (static_cast<Index>(pairs_.size()) >= room) pairs_.pop_front();
  pairs_.push_back({std::move(step), std::move(fall), curvature});
  return true;
}

Matrix LbfgsMemory::inverse_times(Matrix x, const FirstGuess& first_guess) const {
  if (empty()) return first_guess(x);
  Vector shares(pairs_.size());
  for (Index i = shares.size() - 1; i >= 0; --i) {
    shares[i] = dot(pairs_[i].step, x) / pairs_[i].curvature;
    x -= shares[i] * pairs_[i].fall;
  }
  const Pair& last = pairs_.back();
  x = first_guess(x) * (last.curvature / dot(last.fall, first_guess(last.fall)));
  for (Index i = 0; i < shares.size(); ++i) {
    x += (shares[i] - dot(pairs_[i].fall, x) / pairs_[i].curvature) * pairs_[i].step;
  }
  return x;
}

Matrix LbfgsMemory::inverse_times(Matrix x) const {
  return inverse_times(std::move(x), [](const Matrix& same) { return same; });
}

}  // namespace loadstone
