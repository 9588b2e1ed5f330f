#include "layer/shutdown/fork_watch.h"

#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

// It stays true once the notice is out.
constinit std::atomic<bool> timer_runs = false;

bool AnyTimedCall() {
  return AnyOtherThread(
      [](const ThreadState& thread) { return thread.timed_call != nullptr; });
}

bool NameOverdueCall() {
  const auto began_before = platform::Clock::now() - Patience();
  return AnyOtherThread([&](const ThreadState& thread) {
    const char* const call = thread.timed_call;
    if (call == nullptr || thread.timed_since.load() > began_before) {
      return false;
    }
    report::Report(
        {.kind = report::FindingKind::kUseAfterFork,
         .call = call,
         .what = "the call has outlasted the time budget in a forked child, "
                 "which has none of the threads that the driver started in "
                 "its parent",
         .action = "went on waiting",
         .blames_caller = false,
         .notice = true});
    return true;
  });
}

// It ends when calls do: it must not keep a process whose threads have ended.
void RunTimer() {
  constexpr std::chrono::milliseconds kTick(20);
  do {
    for (int idle = 0; idle < 10; idle = AnyTimedCall() ? 0 : idle + 1) {
      platform::Sleep(kTick);
      if (ExitHasBegun() || NameOverdueCall()) return;
    }
    timer_runs = false;
  } while (AnyTimedCall() && !timer_runs.exchange(true));
}

}  // namespace

void WatchCallsAfterFork() {
  timer_runs = false;
  TimeCalls([] {
    if (timer_runs || timer_runs.exchange(true)) return;
    report::IgnoringOom([] { timer_runs = platform::StartThread(RunTimer); });
  });
}

}  // namespace clguard::shutdown
