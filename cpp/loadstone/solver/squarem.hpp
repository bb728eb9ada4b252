// An EM model whose steps, once plain ones have proved slow, are extrapolated (Varadhan and
// Roland's SQUAREM). It takes two steps, leaps along their curve, takes a third, and keeps that if
// it beats the first. So it is as monotone as EM. A State has `blended(a, b, c, weights)`.

#pragma once

#include <array>
#include <optional>
#include <utility>

#include "loadstone/models/projection/scaled_data.hpp"

namespace loadstone::projection {

using Blend = std::array<double, 3>;

template <class Dense>
Dense blended(const Dense& a, const Dense& b, const Dense& c, const Blend& weights) {
  return weights[0] * a + weights[1] * b + weights[2] * c;
}

inline Parameters blended(const Parameters& a, const Parameters& b, const Parameters& c,
                          const Blend& weights) {
  const auto logs = [](const Parameters& own) -> Vector {
    return own.noise_variance.array().log();
  };
  const Vector change = blended(logs(a), logs(b), logs(c), weights) - logs(c);
  return {blended(a.mean, b.mean, c.mean, weights),
          blended(a.loadings, b.loadings, c.loadings, weights),
          c.noise_variance.array() * change.array().max(-1.0).min(1.0).exp()};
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
    const auto size = [&](const Blend& weights) {
      const Parameters &a = start, &b = first, &c = second;
      const Vector noise = blended(a.noise_variance, b.noise_variance, c.noise_variance, weights);
      return std::hypot(blended(a.loadings, b.loadings, c.loadings, weights).norm(),
                        noise.cwiseQuotient(c.noise_variance).norm());
    };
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

}  // namespace loadstone::projection
