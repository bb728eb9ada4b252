// The inverse Hessian of L-BFGS: a first guess, corrected by the last steps.

#pragma once

#include <deque>

#include "loadstone/base/types.hpp"

namespace loadstone {

inline double dot(const Matrix& a, const Matrix& b) { return a.cwiseProduct(b).sum(); }

class Lbfgs {
 public:
  explicit Lbfgs(double most_steps = 60) : most_steps_(most_steps) {}

  bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  // Over `step`, the gradient of a function that is being maximised fell by `fall`.
  void learn(Matrix step, Matrix fall) {
    constexpr double kMemoryCells = 2e6;
    const double bend = dot(step, fall);
    if (!(bend > 0)) return;
    if (pairs_.size() >= std::clamp(kMemoryCells / step.size(), 6.0, most_steps_))
      pairs_.pop_front();
    pairs_.push_back({std::move(step), std::move(fall), bend});
  }

  template <class FirstGuess>
  Matrix inverse_times(Matrix x, FirstGuess&& first_guess) const {
    Vector shares(pairs_.size());
    for (Index i = shares.size() - 1; i >= 0; --i) {
      shares[i] = dot(pairs_[i].step, x) / pairs_[i].bend;
      x -= shares[i] * pairs_[i].fall;
    }
    const Pair& last = pairs_.back();
    x = first_guess(x) * (last.bend / dot(last.fall, first_guess(last.fall)));
    for (Index i = 0; i < shares.size(); ++i) {
      x += (shares[i] - dot(pairs_[i].fall, x) / pairs_[i].bend) * pairs_[i].step;
    }
    return x;
  }

 private:
  struct Pair {
    Matrix step, fall;
    double bend;
  };
  double most_steps_;
  std::deque<Pair> pairs_;
};

}  // namespace loadstone
