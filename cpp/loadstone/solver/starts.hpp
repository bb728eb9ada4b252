// The one loop over starts.
#pragma once

#include "loadstone/solver/convergence.hpp"

namespace loadstone {

// attempt(number) gives a result that has a `convergence`. A later result takes the place of the
// best only if beats(result, best). A stop that the monitor asks for ends the search as well.
template <class Attempt, class Beats>
auto best_of_starts(Index starts, Attempt&& attempt, Beats&& beats) {
  auto best = attempt(Index{0});
  for (Index start = 1; start < starts && best.convergence.stop != Stop::requested; ++start) {
    auto next = attempt(start);
    const Stop stop = next.convergence.stop;
    if (beats(next, best)) best = std::move(next);
    if (stop == Stop::requested) best.convergence.stop = stop;
  }
  return best;
}

}  // namespace loadstone
