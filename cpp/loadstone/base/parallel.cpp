#include "loadstone/base/parallel.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <utility>

#include "loadstone/base/progress.hpp"

#if defined(_OPENMP)
#include <omp.h>
#endif
#if defined(_OPENMP) && defined(__unix__)
#include <pthread.h>
#endif

namespace loadstone {
namespace {

#if !defined(_OPENMP)
int omp_get_max_threads() { return 1; }
int omp_get_thread_num() { return 0; }
#endif

using Clock = std::chrono::steady_clock;

// Less work than this does not repay waking a thread.
constexpr double kWorkPerThread = 2e6;
constexpr auto kInterruptInterval = std::chrono::milliseconds(50);

std::atomic<int> thread_cap{std::numeric_limits<int>::max()};
thread_local int limit_of_this_thread = std::numeric_limits<int>::max();
thread_local void (*interrupt_hook)() = nullptr;
thread_local Clock::time_point next_interrupt_check;
// Set in a parallel loop, so that a failure on one thread also ends the others' long tasks.
thread_local const std::atomic<bool>* loop_failed = nullptr;
struct Abandoned {};

// OpenMP's threads do not exist in a forked child, which would wait for them for ever. With GCC,
// ending them before the fork makes both processes start new ones. Otherwise the child does
// without.
void prepare_for_fork() {
#if defined(_OPENMP) && defined(__unix__)
  static std::once_flag once;
  std::call_once(once, [] {
#if defined(__GLIBC__) && !defined(__clang__)
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#else
    pthread_atfork(nullptr, nullptr, [] { thread_cap = 1; });
#endif
  });
#endif
}

// With more threads than cores, as in a pool of processes, a short loop can wait milliseconds for a
// thread that the system has set aside. Once such waits have added up, short loops do without other
// threads for a while. That changes who does each share of the tasks, but not the result.
class Crowding {
 public:
  bool advises_working_alone(double work) const {
    return work < kLongLoopWork && Clock::now() < alone_until_.load();
  }

  void note(Clock::duration waited, Clock::time_point now) {
    if (waited < kLeastWait) return;
    // Each wait is a debt, which this many times as long without one pays off.
    constexpr int kRepayment = 10;
    const Clock::time_point paid_at =
        std::min(std::max(paid_at_.load(), now) + kRepayment * waited, now + kLongestAlone);
    paid_at_ = paid_at;
    if (paid_at > now + kRepayment * kForgivenWait) alone_until_ = paid_at;
  }

 private:
  static constexpr double kLongLoopWork = 4e9;
  static constexpr auto kLeastWait = std::chrono::microseconds(500);
  static constexpr auto kForgivenWait = std::chrono::milliseconds(5);
  static constexpr auto kLongestAlone = std::chrono::milliseconds(150);

  std::atomic<Clock::time_point> paid_at_{Clock::time_point()}, alone_until_{Clock::time_point()};
};

Crowding crowding;

// Calls body(share) once for each share. A thread takes its own, and then any that is not begun.
void run_shares(int shares, double work, const std::function<void(int)>& body) {
  if (crowding.advises_working_alone(work)) {
    for (int share = 0; share < shares; ++share) body(share);
    return;
  }
  prepare_for_fork();
  struct Share {
    std::atomic<bool> is_taken{false};
    Clock::time_point begun, ended;
  };
  std::vector<Private<Share>> records(shares);
  const Clock::time_point begun = Clock::now();
#if defined(_OPENMP)
#pragma omp parallel num_threads(shares)
#endif
  for (int i = 0; i < shares; ++i) {
    const int share = (omp_get_thread_num() + i) % shares;
    Share& record = records[share].value;
    if (record.is_taken.load(std::memory_order_relaxed) || record.is_taken.exchange(true)) continue;
    record.begun = Clock::now();
    body(share);
    record.ended = Clock::now();
  }
  const Clock::time_point ended = Clock::now();
  Clock::time_point first = ended, last = begun;
  for (const Private<Share>& record : records) {
    first = std::min(first, record.value.begun);
    last = std::max(last, record.value.ended);
  }
  crowding.note((first - begun) + (ended - last), ended);
}

void run_tasks(Index tasks, double work, int threads, bool uneven,
               const std::function<void(Index, int)>& body) {
  // Reading the clock after every small task would show in the profile.
  const Index check_every = work > 1e6 * tasks ? 1 : 16;
  const auto run = [&](Index task, int thread) {
    if (task % check_every == check_every - 1) check_interrupt();
    body(task, thread);
  };
  if (threads == 1) {
    for (Index task = 0; task < tasks; ++task) run(task, 0);
    return;
  }
  std::atomic<bool> failed{false};
  std::atomic<Index> next{0};
  std::exception_ptr failure;
  run_shares(threads, work, [&](int share) {
    if (failed) return;
    loop_failed = &failed;
    try {
      if (uneven) {
        for (Index task = next++; task < tasks; task = next++) run(task, share);
      } else {
        const Index end = tasks * (share + 1) / threads;
        for (Index task = tasks * share / threads; task < end; ++task) run(task, share);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    loop_failed = nullptr;
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void cap_threads(int cap) { thread_cap = std::max(cap, 1); }

int limit_own_threads(int limit) { return std::exchange(limit_of_this_thread, std::max(limit, 1)); }

int thread_count(Index tasks, double work) {
  if (work < 2 * kWorkPerThread || loop_failed || thread_cap == 1) return 1;
  const double useful = std::min<double>(tasks, work / kWorkPerThread);
  const int available = std::min({omp_get_max_threads(), thread_cap.load(), limit_of_this_thread});
  return static_cast<int>(std::clamp<double>(useful, 1, available));
}

int summing_threads(Index tasks, double work, double sum_size) {
  // A thread must do more than clear and join its sum, and all the sums must not outgrow 512 MB.
  const double most = std::min(work / (4 * kReadWork), 0x1p26) / std::max(sum_size, 1.0);
  return static_cast<int>(std::min<double>(thread_count(tasks, work), std::max(most, 2.0)));
}

void parallel_for(Index tasks, double work, const std::function<void(Index, int)>& body,
                  int most_threads) {
  run_tasks(tasks, work, std::min(thread_count(tasks, work), most_threads), false, body);
}

void parallel_for_uneven(Index tasks, double work, const std::function<void(Index, int)>& body) {
  run_tasks(tasks, work, thread_count(tasks, work), true, body);
}

InterruptScope::InterruptScope(void (*hook)()) : outer_(interrupt_hook) {
  interrupt_hook = hook;
  // A stream enters a scope for each chunk, and that must not put off the outer scope's check.
  if (!outer_) next_interrupt_check = Clock::now() + kInterruptInterval;
}

InterruptScope::~InterruptScope() { interrupt_hook = outer_; }

void check_interrupt() {
  if (loop_failed && *loop_failed) throw Abandoned{};
  if (!(interrupt_hook || is_anyone_listening()) || Clock::now() < next_interrupt_check) return;
  if (interrupt_hook) interrupt_hook();
  report_progress();
  next_interrupt_check = Clock::now() + kInterruptInterval;
}

}  // namespace loadstone
