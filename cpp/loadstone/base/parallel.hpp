// The one use of OpenMP, and the way to interrupt it.
//
// Each thread takes a fixed run of the tasks, and partial sums are added in a fixed order, so the
// same thread count gives the same bits.

#pragma once

#include <functional>
#include <optional>

#include "loadstone/base/types.hpp"

namespace loadstone {

// Fetching a number from memory takes as long as about this many floating-point operations.
constexpr double kReadWork = 40;

// An upper limit on threads, for a CPU quota that OpenMP cannot see.
void cap_threads(int cap);

// A limit for the computations that this thread starts. Returns the one before.
int limit_own_threads(int limit);

// The threads that `tasks` tasks of `work` floating-point operations in all will get. It is one
// for small jobs, and inside another parallel loop.
int thread_count(Index tasks, double work);

// Calls body(task, thread) for each task. An exception stops the loop and is thrown again here.
void parallel_for(Index tasks, double work, const std::function<void(Index, int)>& body,
                  int most_threads = std::numeric_limits<int>::max());

// The same for tasks of uneven length, whose results do not depend on the thread that runs them.
void parallel_for_uneven(Index tasks, double work, const std::function<void(Index, int)>& body);

// What one thread writes to, on cache lines that no other thread's share.
template <class T>
struct alignas(128) Private {
  T value;
};

// The threads for a sum of this many numbers, of which each thread holds its own.
int summing_threads(Index tasks, double work, double sum_size);

// Each thread makes a sum with zero(), and calls add(task, sum) for its tasks. Sums have +=, and
// are joined in pairs, so that joining takes the logarithm of their number.
template <class Zero, class Add>
auto parallel_sum(Index tasks, double work, double sum_size, Zero&& zero, Add&& add) {
  const int threads = summing_threads(tasks, work, sum_size);
  std::vector<Private<std::optional<decltype(zero())>>> sums(threads);
  sums[0].value.emplace(zero());
  const auto add_task = [&](Index task, int thread) {
    auto& sum = sums[thread].value;
    if (!sum) sum.emplace(zero());
    add(task, *sum);
  };
  parallel_for(tasks, work, add_task, threads);
  for (Index gap = 1; gap < threads; gap *= 2) {
    const Index pairs = divide_up(threads - gap, 2 * gap);
    parallel_for(pairs, 2 * kReadWork * sum_size * pairs, [&](Index pair, int) {
      auto &sum = sums[2 * gap * pair].value, &more = sums[2 * gap * pair + gap].value;
      if (more) *sum += *more;  // threads with no sum come last
      more.reset();
    });
  }
  return std::move(*sums[0].value);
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
