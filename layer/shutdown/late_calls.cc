#include "layer/shutdown/late_calls.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "layer/objects/table.h"
#include "layer/platform/exit/driver_end.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/gate.h"
#include "layer/shutdown/user_events.h"
#include "layer/timeline/events.h"

namespace clguard::shutdown {

using objects::Hold;
using platform::Clock;
using platform::DriverEnd;

namespace {

constinit std::atomic<bool> watching = false;
constinit std::atomic<bool> breaking_off = false;

std::vector<Hold> UserEventsBefore(const ThreadState& thread) {
  return timeline::UserEventsOf(timeline::GatesBefore(thread.waits_for()));
}

// A thread that is held back cannot, nor one that is joining such a thread.
bool AnyoneCouldSetAnEvent() {
  std::vector<platform::ThreadId> stuck = {platform::CurrentThread()};
  AnyOtherThread([&](const ThreadState& thread) {
    if (IsHeldBack(thread)) stuck.push_back(thread.id);
    return false;
  });
  const auto is_due = [](const auto& callback) {
    return WhenDueUnasked(*callback) == Due::kYes;
  };
  if (std::ranges::any_of(timeline::AllCallbacks(), is_due) || OthersInside()) {
    return true;
  }
  return std::ranges::any_of(platform::OtherThreads(), [&](auto thread) {
    const auto is_stuck_on = [&](platform::ThreadId other) {
      return thread == other || platform::IsJoining(thread, other);
    };
    const auto is_drivers = [&](const ThreadState& state) {
      return state.id == thread && state.drivers_own;
    };
    return std::ranges::none_of(stuck, is_stuck_on) &&
           !AnyOtherThread(is_drivers) && platform::MayRunProgram(thread);
  });
}

void BreakOff(const ThreadState& thread) {
  const char* const call = thread.waits_in();
  breaking_off = true;
  const absl::Cleanup done = [] { breaking_off = false; };
  for (const Hold& event : UserEventsBefore(thread)) {
    AnyOtherThread([&](ThreadState& each) {
      if (std::ranges::count(UserEventsBefore(each), event.get(), &Hold::get)) {
        each.broken_off = true;
      }
      return false;
    });
    FailUserEvent(*event, call);
  }
}

void LookAtCalls(Clock::time_point began_before) {
  const auto is_overdue = [&](const ThreadState& thread) {
    return thread.timed_call != nullptr &&
           thread.timed_since.load() <= began_before;
  };
  if (AnyOtherThread([&](const ThreadState& thread) {
        const bool is_stuck = IsHeldBack(thread) &&
                              (is_overdue(thread) || ExitIsJoining(thread)) &&
                              !AnyoneCouldSetAnEvent();
        if (is_stuck) BreakOff(thread);
        return is_stuck;
      })) {
    return;
  }
  AnyOtherThread([&](ThreadState& thread) {
    const char* const call = thread.timed_call;
    if (call == nullptr || !is_overdue(thread) || thread.named.exchange(true)) {
      return false;
    }
    report::Report({.kind = report::FindingKind::kSlowCall,
                    .call = call,
                    .what = IsHeldBack(thread)
                                ? "the exit is waiting for a user event, which "
                                  "another thread may still set"
                                : "a call made during exit has outlasted the "
                                  "time budget",
                    .action = "went on waiting",
                    .blames_caller = false,
                    .notice = true});
    return false;
  });
}

void ReportLateCall(const char* call, std::string_view what) {
  // Observe mode holds nothing back, and its gate reports what really happens.
  if (!objects::MayAct() || !RecordsAreSound()) return;
  report::IgnoringOom([&] {
    // A driver that is a client of another, or a layer, ends in its own order.
    if (platform::IsDriverCode(
            report::CallSite(report::CaptureStack()).address)) {
      return;
    }
    report::Report({.kind = report::FindingKind::kLateCall,
                    .call = call,
                    .what = what,
                    .action = platform::HoldsAnythingBack()
                                  ? "kept that from happening"
                                  : "could not prevent that"});
  });
}

void CheckLateCompile(const char* call) {
  if (platform::driver_end != DriverEnd::kLazyParts) return;
  ReportLateCall(call,
                 "without the layer, the driver's compiler would have been "
                 "destroyed before this call, which needs it");
}

bool UsesDriverThatNeedsLiveThread() {
  if (!objects::AnyDriver(&objects::Driver::needs_live_thread)) return false;
  bool uses = false;
  objects::ForEachRecord([&](const objects::Record& record) {
    uses |= record.type() == objects::Type::kContext &&
            record.Load().life == objects::Life::kHeld &&
            DriverOf(record).needs_live_thread;
  });
  return uses;
}

}  // namespace

void CheckLateCall(const char* call) {
  const std::string_view name = call;
  const DriverEnd reached = platform::driver_end;
  // A dlclose passes the gate too.
  if (!platform::follows_driver_end || reached == DriverEnd::kProgramEnded ||
      !name.starts_with("cl")) {
    return;
  }
  if (reached == DriverEnd::kBegun) {
    ReportLateCall(call,
                   "without the layer, the driver's exit handlers would have "
                   "run before this call");
  } else if (IsExitingThread() && UsesDriverThatNeedsLiveThread()) {
    ReportLateCall(call,
                   "without the layer, this call would use thread-local state "
                   "of the driver's that exit has destroyed");
  } else if (name == "clBuildProgram" || name == "clCompileProgram" ||
             name == "clLinkProgram") {
    CheckLateCompile(call);
  }
}

void CheckLateLaunch(const char* call, const objects::Record& kernel) {
  using Compiles = objects::Traits::Compiles;
  const Compiles compiles = DriverOf(kernel).compiles;
  if (compiles == Compiles::kAtAnyLaunch ||
      (compiles == Compiles::kAtFirstLaunch && !kernel.point.load())) {
    CheckLateCompile(call);
  }
}

void CheckThreadsAtEnd() {
  // Windows never gets there: it ends the threads before the drivers.
  if (platform::driver_end != DriverEnd::kProgramEnded ||
      platform::AnyDriverIsClient()) {
    return;
  }
  if (!AnyOtherThread([](const ThreadState& thread) {
        return !thread.exiting && !thread.drivers_own &&
               (thread.at_gate || (thread.depth != 0 && !IsHeldBack(thread)));
      })) {
    return;
  }
  report::Report({.kind = report::FindingKind::kLateCall,
                  .call = "exit",
                  .what = "another thread was still calling OpenCL when the "
                          "program ended, and without the layer the driver "
                          "would have been destroyed under it",
                  .action = "kept that thread from making further calls",
                  .blames_caller = false});
}

void WatchLateCalls() {
  if (watching.exchange(true)) return;
  const auto watch = [] {
    const Duration limit = Patience();
    const Clock::time_point start = Clock::now();
    while (CurrentPhase() <= Phase::kOutliving) {
      platform::Sleep(std::chrono::milliseconds(10));
      const Clock::time_point began_before = Clock::now() - limit;
      if (began_before < start || CurrentPhase() != Phase::kOutliving) continue;
      report::IgnoringOom([&] { LookAtCalls(began_before); });
    }
  };
  report::IgnoringOom([&] { watching = platform::StartThread(watch); });
}

cl_int Waiting::EndBrokenOff(cl_int status) const {
  // The watching thread is still bringing the records up to date.
  platform::WaitUntil(Clock::now() + std::chrono::seconds(1),
                      [] { return !breaking_off; });
  thread_.broken_off = false;
  return status == CL_SUCCESS ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                              : status;
}

bool OthersCouldSetAnEvent() {
  bool could = true;
  report::IgnoringOom([&] { could = AnyoneCouldSetAnEvent(); });
  return could;
}

}  // namespace clguard::shutdown
