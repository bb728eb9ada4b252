// The one EM loop. A model is two functions:
//
//     accumulate(parameters) -> statistics         one pass; it yields the objective too
//     update(parameters, statistics) -> parameters
//
// EM converges linearly, so a small gain does not mean that little is left. With gains that shrink
// by a ratio r, what is left after a gain g is g r / (1 - r), and that is held to the tolerance.

#pragma once

#include <cmath>

#include "loadstone/base/parallel.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone {

// What the statistics of every model say about the parameters that gave them, per row.
struct Evaluation {
  double log_likelihood = 0;
  double objective = 0;  // what EM raises: the log-likelihood and any prior
  double rounding = 0;   // changes below this mean nothing
  // If so, steps lead to a fixed point and not uphill. The objective then changes in proportion
  // to the distance from it, so the square of a change stands for the gain.
  bool seeks_fixed_point = false;
};

class GainForecast {
 public:
  // The gain that is left after this one.
  double after(double gain) {
    const double ratio = gain / last_gain_;
    // Fast modes die first and hide slow ones for a step, so the worse of two ratios counts.
    const double rate = std::max(ratio, last_ratio_);
    last_gain_ = gain;
    last_ratio_ = ratio;
    return rate < 1 ? gain * std::max(1.0, rate / (1 - rate)) : kInfinity;
  }

 private:
  double last_gain_ = kInfinity;
  double last_ratio_ = 1;
};

// `statistics` belong to `parameters`, before and after.
template <class Model, class Parameters>
Convergence continue_em(Model& model, Parameters& parameters,
                        typename Model::Statistics& statistics, const StoppingRule& rule,
                        const Monitor<Parameters>& monitor = {}) {
  Convergence summary;
  GainForecast forecast;
  while (length(summary.log_likelihoods) < rule.max_iterations) {
    check_interrupt();
    const double before = statistics.evaluation.objective;
    parameters = model.update(parameters, statistics);
    statistics = model.accumulate(parameters);
    const Evaluation& now = statistics.evaluation;
    summary.log_likelihoods.push_back(now.log_likelihood);

    const double change = now.objective - before;
    const double gain = now.seeks_fixed_point ? change * change : change;
    if (monitor && monitor([&] { return parameters; })) {
      summary.stop = Stop::requested;
    } else if (!(gain >= -now.rounding)) {
      summary.stop = Stop::stalled;
    } else if (rule.tolerance > 0 &&
               (gain <= 0 ||
                std::min(forecast.after(gain), gain * rule.horizon) < rule.tolerance)) {
      summary.stop = Stop::converged;
    } else {
      continue;
    }
    break;
  }
  return summary;
}

template <class Model, class Parameters>
Convergence run_em(Model& model, Parameters& parameters, const StoppingRule& rule,
                   const Monitor<Parameters>& monitor = {}) {
  auto statistics = model.accumulate(parameters);
  return continue_em(model, parameters, statistics, rule, monitor);
}

}  // namespace loadstone
