#include "layer/shutdown/late_calls.h"

#include <algorithm>
#include <vector>

#include "layer/objects/stalls.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"
#include "layer/shutdown/user_events.h"

namespace clguard::shutdown {

using objects::Hold;
using platform::Clock;
using platform::Guard;
namespace locks = platform::locks;

struct StalledWait::Entry {
  const char* call = nullptr;
  const ThreadState* thread = nullptr;
  std::vector<objects::Ticket> commands ABSL_GUARDED_BY(locks::waits);
  std::vector<objects::WeakRef> user_events ABSL_GUARDED_BY(locks::waits);
  std::atomic<bool> broken = false;
};

namespace {

using Waits = std::vector<std::shared_ptr<StalledWait::Entry>>;

constinit std::atomic<bool> watching = false;

Waits& StalledWaits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::waits) {
  static auto* const waits = new Waits;
  return *waits;
}

Waits CopyOfWaits() {
  const Guard guard(locks::waits);
  return StalledWaits();
}

std::vector<Hold> UserEventsOf(const StalledWait::Entry& wait) {
  std::vector<objects::Ticket> commands;
  std::vector<objects::WeakRef> named;
  {
    const Guard guard(locks::waits);
    commands = wait.commands;
    named = wait.user_events;
  }
  std::vector<Hold> events = objects::UserEventsBefore(std::move(commands));
  for (const objects::WeakRef& event : named) events.emplace_back(event);
  std::erase_if(events, [](const Hold& event) {
    return !event || !objects::IsUnsetUserEvent(*event);
  });
  return events;
}

// A thread that is stalled cannot, nor one that is joining such a thread.
bool AnyoneCouldSetAnEvent(const Waits& waits) {
  std::vector<platform::ThreadId> stalled;
  for (const auto& wait : waits) {
    if (!UserEventsOf(*wait).empty()) stalled.push_back(wait->thread->id);
  }
  const auto is_due = [](const auto& callback) {
    return WhenDueUnasked(*callback) == Due::kYes;
  };
  if (std::ranges::any_of(objects::AllCallbacks(), is_due) ||
      OthersInside(Stalled::kIgnore)) {
    return true;
  }
  return std::ranges::any_of(platform::OtherThreads(), [&](auto thread) {
    const auto is_stuck_on = [&](platform::ThreadId other) {
      return thread == other || platform::IsJoining(thread, other);
    };
    const auto is_drivers = [&](const ThreadState& state) {
      return state.id == thread && state.drivers_own;
    };
    return std::ranges::none_of(stalled, is_stuck_on) &&
           !AnyOtherThread(is_drivers) && platform::MayRunProgram(thread);
  });
}

void BreakOff(const StalledWait::Entry& wait, const Waits& all) {
  for (const Hold& event : UserEventsOf(wait)) {
    for (const auto& each : all) {
      if (std::ranges::count(UserEventsOf(*each), event.get(), &Hold::get)) {
        each->broken = true;
      }
    }
    FailUserEvent(*event, wait.call);
  }
}

void LookAtCalls(Clock::time_point began_before) {
  const auto is_overdue = [&](const ThreadState& thread) {
    return thread.timed_call != nullptr &&
           thread.timed_since.load() <= began_before;
  };
  const Waits waits = CopyOfWaits();
  for (const auto& wait : waits) {
    if ((is_overdue(*wait->thread) || ExitIsJoining(*wait->thread)) &&
        !AnyoneCouldSetAnEvent(waits)) {
      return BreakOff(*wait, waits);
    }
  }
  AnyOtherThread([&](ThreadState& thread) {
    const char* const call = thread.timed_call;
    if (call == nullptr || !is_overdue(thread) || thread.named.exchange(true)) {
      return false;
    }
    report::Report({.kind = report::FindingKind::kSlowCall,
                    .call = call,
                    .what = thread.stalled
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

}  // namespace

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

StalledWait::Entry& StalledWait::Enter() {
  if (entry_ != nullptr) return *entry_;
  entry_ = std::make_shared<Entry>();
  entry_->call = call_;
  entry_->thread = &ThisThread();
  ThisThread().stalled = true;
  const Guard guard(locks::waits);
  return *StalledWaits().emplace_back(entry_);
}

void StalledWait::Add(objects::Ticket command) {
  report::IgnoringOom([&] {
    Entry& entry = Enter();
    const Guard guard(locks::waits);
    entry.commands.push_back(command);
  });
}

void StalledWait::Add(objects::Record& event) {
  if (event.type() != objects::Type::kUserEvent) return Add(event.ticket());
  report::IgnoringOom([&] {
    Entry& entry = Enter();
    const Guard guard(locks::waits);
    entry.user_events.emplace_back(event);
  });
}

cl_int StalledWait::Leave(cl_int status) {
  ThisThread().stalled = false;
  const std::shared_ptr<Entry> entry = std::move(entry_);
  report::IgnoringOom([&] {
    const Guard guard(locks::waits);
    std::erase(StalledWaits(), entry);
  });
  if (!entry->broken) return status;
  // The watching thread is still bringing the records up to date.
  platform::WaitUntil(Clock::now() + std::chrono::seconds(1),
                      [&] { return entry.use_count() == 1; });
  return status == CL_SUCCESS ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                              : status;
}

bool AnyStalledWait() {
  return AnyOtherThread(
      [](const ThreadState& thread) { return thread.stalled.load(); });
}

void ForgetStalledWaits() {
  report::IgnoringOom([] {
    const Guard guard(locks::waits);
    StalledWaits().clear();
  });
}

}  // namespace clguard::shutdown
