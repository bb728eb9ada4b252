// The one loop over starts.

#pragma once

#include <optional>

#include "loadstone/base/parallel.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone {

struct StartPlan {
  Range starts;       // their numbers
  Index at_once = 1;  // so many may run side by side, each on one thread
  double work = 0;    // of one start, in floating-point operations
};

// prepare(number) gives a task, and judge(number, result) takes what that task returns. Only the
// tasks run in parallel, so the outcome does not depend on the threads. `judge` returns false to
// end the search. Returns the number of starts that were judged.
template <class Prepare, class Judge>
Index run_starts(const StartPlan& plan, Prepare&& prepare, Judge&& judge) {
  using Task = decltype(prepare(Index{0}));
  Index judged = 0;
  while (judged < plan.starts.size) {
    const Index first = plan.starts.first + judged;
    const Index count = std::min(plan.at_once, plan.starts.size - judged);
    std::vector<Task> tasks;
    for (Index i = 0; i < count; ++i) tasks.push_back(prepare(first + i));
    std::vector<std::optional<decltype(tasks[0]())>> results(count);
    parallel_for_uneven(count, count * plan.work,
                        [&](Index i, int) { results[i].emplace(tasks[i]()); });
    for (Index i = 0; i < count; ++i) {
      ++judged;
      if (!judge(first + i, std::move(*results[i]))) return judged;
    }
  }
  return judged;
}

// One start after another. attempt(number) gives a result that has a `summary`, and a later
// result takes the place of the best only if beats(result, best). A stop that the monitor asks for
// ends the search as well.
template <class Attempt, class Beats>
auto best_of_starts(Index starts, Attempt&& attempt, Beats&& beats) {
  std::optional<decltype(attempt(Index{0}))> best;
  run_starts(
      {{0, std::max<Index>(starts, 1)}},
      [&](Index start) { return [&attempt, start] { return attempt(start); }; },
      [&](Index, auto&& result) {
        const Stop stop = result.summary.stop;
        if (!best || beats(result, *best)) best.emplace(std::move(result));
        if (stop == Stop::requested) best->summary.stop = stop;
        return stop != Stop::requested;
      });
  return std::move(*best);
}

}  // namespace loadstone
