// An EM model whose steps, once plain ones have proved slow, are extrapolated (Varadhan and
// Roland's SQUAREM). It takes two steps, leaps along their curve, takes a third, and keeps that if
// it beats the first. So it is as monotone as EM.
//
// A State needs two functions: blended(a, b, c, weights), the weighted sum of three states, and
// norm_of_blend(a, b, c, weights), the length of such a sum whose weights add up to zero.

#pragma once

#include <array>
#include <optional>
#include <utility>

#include "loadstone/solver/em.hpp"

namespace loadstone {

using Blend = std::array<double, 3>;

template <class Dense>
Dense weighted_sum(const Dense& a, const Dense& b, const Dense& c, const Blend& weights) {
  return weights[0] * a + weights[1] * b + weights[2] * c;
}

template <class Em, class State>
class Squarem {
 public:
  using Statistics = typename Em::Statistics;

  explicit Squarem(Em& em) : em_(em) {}

  Statistics accumulate(const State& state) {
    return known_ ? *std::exchange(known_, std::nullopt) : em_.accumulate(state);
  }

  State update(const State& start, const Statistics& statistics) {
    constexpr int kPlainSteps = 6;
    State first = em_.update(start, statistics);
    if (++steps_ <= kPlainSteps) return first;
    const Statistics at_first = em_.accumulate(first);
    State second = em_.update(first, at_first);
    const auto size = [&](const Blend& by) { return norm_of_blend(start, first, second, by); };
    const double reach = std::clamp(size({-1, 1, 0}) / (size({1, -2, 1}) + 1e-300), 1.0, longest_);
    const State leap = blended(start, first, second,
                               {(1 - reach) * (1 - reach), 2 * reach * (1 - reach), reach * reach});
    State third = em_.update(leap, em_.accumulate(leap));
    known_ = em_.accumulate(third);
    const bool has_paid = known_->evaluation.objective >= at_first.evaluation.objective;
    longest_ = has_paid ? std::min(std::max(longest_, 3 * reach), 1e4) : std::max(reach / 4, 1.0);
    if (has_paid) return third;
    known_.reset();
    return second;
  }

 private:
  Em& em_;
  std::optional<Statistics> known_;
  Index steps_ = 0;
  double longest_ = 4;
};

// after_step(convergence so far) is called with `state` up to date, and returns true to stop.
template <class Em, class State>
Convergence run_squarem(Em& em, State& state, const StoppingRule& rule,
                        const std::function<bool(const Convergence&)>& after_step) {
  Squarem<Em, State> squarem(em);
  auto statistics = squarem.accumulate(state);
  Convergence so_far;
  const Monitor<State> monitor = [&](const std::function<State()>&) {
    so_far.log_likelihoods.push_back(statistics.evaluation.log_likelihood);
    return after_step(so_far);
  };
  return continue_em(squarem, state, statistics, rule, monitor);
}

}  // namespace loadstone
