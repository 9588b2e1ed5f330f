#include "layer/platform/os/linux/fork_guard.h"

#include <pthread.h>

#include <atomic>
#include <chrono>

#include "layer/platform/os/threads.h"

namespace clguard::platform {
namespace {

// How long a fork waits for guards, and a guard for the fork that follows.
constexpr std::chrono::seconds kLongestGuard(2);
constexpr std::chrono::seconds kLongestFork(1);
constexpr std::chrono::milliseconds kUsualFork(100);

// Each side counts itself and then reads the other's count, so one of them
// always sees the other.
constinit std::atomic<int> guarded_threads = 0;
constinit std::atomic<int> forking_threads = 0;
// When the latest fork went ahead, or will at the latest.
constinit std::atomic<Clock::time_point> fork_start = Clock::time_point();
// A fork counts as one, so that its other handlers may call the layer.
constinit thread_local int own_guards CLGUARD_FAST_TLS = 0;

void BeforeFork() {
  const int own = own_guards++ != 0 ? 1 : 0;
  const Clock::time_point deadline = Clock::now() + kLongestGuard;
  fork_start = deadline;
  ++forking_threads;
  WaitUntil(deadline, [&] { return guarded_threads <= own; });
  fork_start = Clock::now();
}

void InParent() {
  --own_guards;
  --forking_threads;
}

void InChild() {
  guarded_threads = --own_guards != 0 ? 1 : 0;
  forking_threads = 0;
}

// Until `attempt` succeeds, or the fork has taken longer than `patience`.
template <class Attempt>
bool OutwaitFork(Clock::duration patience, Attempt attempt) {
  bool done = attempt();
  if (done) return true;
  WaitUntil(Clock::now() + kLongestGuard + patience, [&] {
    done = attempt();
    return done || Clock::now() > fork_start.load() + patience;
  });
  return done;
}

bool TryToGuard() {
  ++guarded_threads;
  if (forking_threads == 0) return true;
  --guarded_threads;
  return false;
}

}  // namespace

ForkGuard::ForkGuard() {
  // Not at load: a process that never uses OpenCL gets no fork handler.
  static constinit std::atomic<bool> registered = false;
  if (!registered && !registered.exchange(true)) {
    pthread_atfork(BeforeFork, InParent, InChild);
  }
  if (own_guards++ == 0 && !OutwaitFork(kLongestFork, TryToGuard)) {
    ++guarded_threads;
  }
}

ForkGuard::~ForkGuard() {
  if (--own_guards == 0) --guarded_threads;
}

bool ForkIsInTheWay() {
  return own_guards == 0 &&
         !OutwaitFork(kUsualFork, [] { return forking_threads == 0; });
}

}  // namespace clguard::platform
