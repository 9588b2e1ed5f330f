#include "layer/shutdown/on_request.h"

#include "absl/cleanup/cleanup.h"
#include "layer/objects/census.h"
#include "layer/objects/lookup.h"
#include "layer/objects/put_off.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/free.h"
#include "layer/shutdown/gate.h"
#include "layer/shutdown/plan.h"
#include "layer/shutdown/sequence.h"
#include "layer/shutdown/user_events.h"

namespace clguard::shutdown {
namespace {

using platform::Clock;

const char* Unless(Drained drained) {
  return drained == Drained::kQuiet ? nullptr : kBudgetSpent;
}

// Why this thread cannot wait for OpenCL work, or null.
const char* WhyNotWait() {
  if (!objects::MayAct()) return kOnlyObserves;
  if (IsInsideCall()) return "a callback cannot wait for OpenCL work";
  if (ForkSituation().forked && LostDriverThreads()) {
    return "a forked child has none of the driver's threads";
  }
  return CurrentPhase() > Phase::kOutliving
             ? "the process is too far into its exit"
             : nullptr;
}

// Runs `action` on idle drivers while other threads wait at the gate.
template <class Action>
const char* WhenDrained(Action action) {
  if (const char* why = WhyNotWait()) return why;
  if (platform::BlocksThreads()) {
    return "a DLL's constructor or destructor cannot wait for OpenCL work";
  }
  const Clock::time_point deadline = Clock::now() + CurrentSettings().timeout;
  Phase before = Phase::kRunning;
  const bool paused = platform::WaitUntil(deadline, [&] {
    before = CurrentPhase();
    return before != Phase::kDraining &&
           (before > Phase::kOutliving ||
            ChangePhase(before, Phase::kDraining));
  });
  if (!paused) return Unless(Drained::kTimedOut);
  if (before > Phase::kOutliving) return WhyNotWait();
  const absl::Cleanup resume = [&] {
    // If exit began on another thread meanwhile, that one moves the phase on.
    if (before != Phase::kRunning || !ExitHasBegun()) {
      ChangePhase(Phase::kDraining, before);
    }
  };
  const char* const left = Unless(Drain(Stage::kProgramAlive, deadline));
  return left != nullptr ? left : action(deadline);
}

}  // namespace

const char* DrainNow() {
  return WhenDrained([](Clock::time_point) -> const char* { return nullptr; });
}

const char* ShutDownNow() {
  return WhenDrained([](Clock::time_point deadline) -> const char* {
    for (const objects::Hold& event : UnsetUserEvents()) {
      const OwnVisit visit;
      FailUserEvent(*event, "clguard_shutdown");
    }
    for (const Stage stage : {Stage::kProgramAlive, Stage::kProgramGone}) {
      if (const char* left = Unless(Drain(stage, deadline))) return left;
    }
    if (AnyOtherIsHeldBack()) {
      return "another thread is still waiting for a user event";
    }
    {
      const OwnVisit visit;
      if (CurrentSettings().leaks) objects::ReportLeaks();
      FreeEverything(Clock::time_point::max(), Risky::kFree);
    }
    // For the destructor callbacks that this sets off.
    return Unless(Drain(Stage::kProgramAlive, deadline));
  });
}

void OnLoaderGone() {
  if (ExitHasBegun()) return;
  DrainNow();
  objects::EndPutOffs([](const objects::Record&) { return true; });
  history.loader_gone = true;
}

bool MayWaitAtUnload() { return WhyNotWait() == nullptr; }

void WaitAtUnload(
    absl::FunctionRef<bool(const timeline::PendingCallback&)> wanted,
    absl::FunctionRef<bool()> any_running) {
  std::optional<Spending> of_exit;
  if (ExitHasBegun()) of_exit.emplace();
  const Clock::time_point deadline =
      of_exit ? of_exit->deadline : Clock::now() + CurrentSettings().timeout;
  Clock::time_point last_due = Clock::now();
  platform::WaitUntil(deadline, [&] {
    Due due = Due::kNo;
    for (const auto& callback : timeline::AllCallbacks()) {
      if (wanted(*callback)) due = std::max(due, WhenDueUnasked(*callback));
    }
    if (due == Due::kYes) {
      // Each time, since a callback may enqueue more.
      Visit visit;
      if (visit.Admit("dlclose", CallClass::kWait) != Verdict::kProceed) {
        return true;
      }
      FlushQueues();
    }
    if (due == Due::kYes || any_running()) {
      last_due = Clock::now();
      return false;
    }
    return due == Due::kNo || Clock::now() >= last_due + kPatience;
  });
}

}  // namespace clguard::shutdown
