// The one use of OpenMP, and the way to interrupt it.
//
// Each thread takes a fixed run of the tasks, and partial sums are added in thread order, so the
// same thread count gives the same bits.

#pragma once

#include <functional>
#include <optional>

#include "loadstone/types.hpp"

namespace loadstone {

// An upper limit on threads, for a CPU quota that OpenMP cannot see.
void cap_threads(int cap);

// A limit for the computations that this thread starts. Returns the one before.
int limit_own_threads(int limit);

// The threads that `tasks` tasks of `work` floating-point operations in all will get. It is one
// for small jobs, and inside another parallel loop.
int thread_count(Index tasks, double work);

// Calls body(task, thread) for each task. An exception stops the loop and is thrown again here.
void parallel_for(Index tasks, double work, const std::function<void(Index, int)>& body);

// The same for tasks of uneven length, whose results do not depend on the thread that runs them.
void parallel_for_uneven(Index tasks, double work, const std::function<void(Index, int)>& body);

// Each thread makes a sum with zero(), and calls add(task, sum) for its tasks. Sums have +=.
template <class Zero, class Add>
auto parallel_sum(Index tasks, double work, Zero&& zero, Add&& add) {
  struct alignas(64) Part {
    std::optional<decltype(zero())> sum;
  };
  std::vector<Part> parts(thread_count(tasks, work));
  parts[0].sum.emplace(zero());
  parallel_for(tasks, work, [&](Index task, int thread) {
    auto& sum = parts[thread].sum;
    if (!sum) sum.emplace(zero());
    add(task, *sum);
  });
  for (Index thread = 1; thread < length(parts); ++thread) {
    if (parts[thread].sum) *parts[0].sum += *parts[thread].sum;
  }
  return std::move(*parts[0].sum);
}

// While one of these lives, long computations started by its thread call `hook` on that thread
// about twenty times a second. The hook stops them by throwing.
class InterruptScope {
 public:
  explicit InterruptScope(void (*hook)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  void (*outer_)();
};

// For long serial loops. Parallel loops call it themselves.
void check_interrupt();

}  // namespace loadstone
