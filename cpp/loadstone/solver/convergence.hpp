// What every iterative solver is told, and what it tells.

#pragma once

#include <functional>

#include "loadstone/base/types.hpp"

namespace loadstone {

struct StoppingRule {
  // The gain in log-likelihood per row that may be left.
  double tolerance = 1e-8;
  Index max_iterations = 1000;
  // EM looks no more steps ahead than this when it forecasts that gain.
  double horizon = kInfinity;
};

enum class Stop {
  converged,
  iteration_limit,
  stalled,    // no step raises the likelihood, yet this is not a maximum
  requested,  // by the monitor
};

struct Convergence {
  Stop stop = Stop::iteration_limit;
  // Per row, after each iteration. The last belongs to the parameters returned.
  std::vector<double> log_likelihoods;

  double log_likelihood() const { return log_likelihoods.back(); }
};

// Called after each iteration with a function that builds the current parameters. It returns true
// to end the fit. It may be empty.
template <class Parameters>
using Monitor = std::function<bool(const std::function<Parameters()>&)>;

// For a solver that has parameters of its own kind. It refers to the monitor.
template <class Own, class Parameters, class Convert>
Monitor<Own> converting(const Monitor<Parameters>& monitor, Convert convert) {
  if (!monitor) return {};
  return [&monitor, convert](const std::function<Own()>& current) {
    return monitor([&] { return convert(current()); });
  };
}

}  // namespace loadstone
