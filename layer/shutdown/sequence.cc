#include "layer/shutdown/sequence.h"

#include <set>

#include "layer/objects/blocks.h"
#include "layer/objects/census.h"
#include "layer/objects/table.h"
#include "layer/platform/exit/detach_order.h"
#include "layer/platform/os/process.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/report/report_files.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/destructions.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/free.h"
#include "layer/shutdown/harm.h"
#include "layer/shutdown/late_calls.h"
#include "layer/shutdown/left_work.h"
#include "layer/shutdown/plan.h"
#include "layer/shutdown/steps.h"
#include "layer/shutdown/user_events.h"
#include "layer/shutdown/watchdog.h"

namespace clguard::shutdown {
namespace {

using platform::Clock;
using platform::HeldHandlers;
using report::Outcome;
using timeline::AnyQueue;
using timeline::Queue;
using namespace std::chrono_literals;

constexpr Duration kLongestHoldAfterDrain = 250ms;
// A thread parked at the closed gate may yet be needed by a straggling handler.
constexpr Duration kLongestParkAfterEnd = 500ms;
// A driver may have a thread that never rests.
constexpr Duration kLongestWaitForIdle = 500ms;

// What step 1 leaves for the later ones, which another thread may run.
struct Beginning {
  Plan plan;
  AbandonedWork abandoned;
  Clock::time_point ended;
};
constinit std::atomic<const Beginning*> beginning = nullptr;
constinit std::atomic<bool> ended = false;
// The status that the program ended with, and the one that the layer passed on.
constinit int programs_status = 0;
constinit int passed_status = 0;

// Lowers the plan for work that is then lost. That is a finding if the fault is
// certain, and otherwise a notice.
void Abandon(Plan& plan, Rung rung, const char* reason,
             bool is_certain = true) {
  if (reason == kBudgetSpent) history.budget_spent = true;
  if (!plan.LowerTo(rung, reason)) return;
  report::Report({.kind = report::FindingKind::kUnfinishedWork,
                  .call = "exit",
                  .what = reason,
                  .action = "abandoned that work and freed nothing",
                  .blames_caller = false,
                  .notice = !is_certain});
}

// For when a driver may be half way through a call, or have lost its threads.
void KeepOut(Plan& plan, const char* reason) {
  plan.LowerTo(Rung::kNoDriver, reason);
  plan.LimitHandlersTo(HeldHandlers::kShared);
}

constexpr const char* kUnsound = "the layer's records cannot be trusted";
constexpr const char* kInsideCall =
    "exit began inside an OpenCL call or callback";

// What is known with no lock.
void Assess(Plan& plan) {
  // A signal handler may have interrupted the layer under one of its locks.
  if (IsInsideCall() && !platform::WaitUntil(Clock::now() + 100ms, [] {
        return !platform::AnyLockHeld();
      })) {
    DistrustRecords();
  }
  if (!objects::MayAct())
    return void(plan.LowerTo(Rung::kNoDriver, kOnlyObserves));
  constexpr const char* kForked = "this is a forked child";
  const ForkFacts fork = ForkSituation();
  const ExitPolicy policy = CurrentSettings().exit;
  if (!RecordsAreSound()) KeepOut(plan, kUnsound);
  if (fork.inherited_objects) KeepOut(plan, kForked);
  if (IsInsideCall()) KeepOut(plan, kInsideCall);
  if (history.loader_gone) plan.LowerTo(Rung::kNoDriver, "the loader is gone");
  if (policy == ExitPolicy::kAbandon) {
    plan.LowerTo(Rung::kNoWaits, "CLGUARD_EXIT is abandon");
  }
  if (fork.forked) plan.LowerTo(Rung::kNoLateWait, kForked);
  // A driver's own destructors would join threads that the child has not got.
  if (fork.forked && !fork.driver_survived) {
    plan.LimitHandlersTo(HeldHandlers::kShared);
  }
  if (policy == ExitPolicy::kDrain) {
    plan.LowerTo(Rung::kNoFrees, "CLGUARD_EXIT leaves objects to the OS");
  }
}

// How the calls of the program's destructors are treated.
Phase LateCalls(const Plan& plan) {
  if (!objects::MayAct()) return Phase::kRunning;
  if (plan.uses_driver()) return Phase::kOutliving;
  return RecordsAreSound() && ForkSituation().inherited_objects
             ? Phase::kChildExit
             : Phase::kBypass;
}

// Any delay is time for the driver to do it.
void AvoidHarm(Plan& plan) {
  if (const std::optional<Harm> harm = FindHarm()) {
    Abandon(plan, Rung::kNoWaits, harm->what, harm->is_certain);
  }
}

// Step 1.
void DrainAtExit(Beginning& step, bool first) {
  const Spending time;
  Plan& plan = step.plan;
  if (platform::BlocksThreads() || (AnyQueue([](const Queue& queue) {
                                      return queue.driver().needs_live_thread;
                                    }) &&
                                    platform::HoldsLoaderLock())) {
    KeepOut(plan, "exit began in a library's constructor or destructor");
  }
  if (!ForkSituation().inherited_objects) {
    platform::HoldBackNewDriverModules();
    DropDeadCallbacks();
  }
  if (plan.uses_driver()) SetPhase(Phase::kDraining);
  if (plan.waits()) AvoidHarm(plan);
  if (!first && history.first_launch_pending && UnfinishedCommands() != 0) {
    Abandon(plan, Rung::kNoWaits,
            "a first launch was pending, and without the exit hooks the "
            "driver's compiler may already be destroyed");
  }
  if (!plan.waits()) {
    return RecordStep("drain", Outcome::kSkipped, time.start, plan.reason());
  }
  step.abandoned.Survey();
  const std::uint64_t commands = UnfinishedCommands();
  const Drained drained = Drain(Stage::kProgramAlive, time.deadline);
  platform::HoldBackNewDriverModules();
  if (drained == Drained::kQuiet) {
    return RecordStep("drain", Outcome::kDone, time.start, "", commands);
  }
  step.abandoned = {};
  if (drained == Drained::kCallbackExited) KeepOut(plan, kInsideCall);
  Abandon(plan, Rung::kNoWaits, kBudgetSpent);
  // The drain's thread is still inside a driver that allows only one.
  if (AnyQueue([](const Queue& queue) {
        return queue.driver().synchronous && queue.Busy();
      })) {
    plan.LowerTo(Rung::kNoDriver, kBudgetSpent);
  }
  RecordStep(
      "drain",
      drained == Drained::kTimedOut ? Outcome::kTimedOut : Outcome::kSkipped,
      time.start, plan.reason(), commands);
}

// The waiting part of step 3. Returns false if the budget is spent.
bool WaitForLateWork(Plan& plan, Clock::time_point deadline) {
  AvoidHarm(plan);
  if (!plan.waits()) return true;
  // Other threads may be enqueueing until they reach the closed gate.
  if (!platform::WaitUntil(deadline, [] { return !OthersInside(); }))
    return false;
  for (const objects::Hold& event : UnsetUserEvents()) {
    ReportUnset(*event, "exit", "left that work undone");
  }
  if (AnyQueue([](const Queue& queue) {
        return NeedsFlushToFinish(queue) && !queue.HeldBack() &&
               HasWorkThatMatters(queue);
      })) {
    Abandon(plan, Rung::kNoLateWait,
            "commands were never flushed, and the program is too far gone to "
            "start them");
    return true;
  }
  if (Drain(Stage::kProgramGone, deadline) != Drained::kQuiet) return false;
  if (AnyQueue(&Queue::HeldBack) || AnyOtherIsHeldBack()) {
    plan.LowerTo(Rung::kNoFrees, "an unset user event holds work back");
  }
  if (AnyQueue(NeedsFlushToFinish)) {
    plan.LowerTo(Rung::kNoFrees,
                 "commands that give no result were never flushed");
  }
  return true;
}

// Step 3.
void FreeAtExit(Plan& plan) {
  const Spending time;
  if (plan.waits_late() && !WaitForLateWork(plan, time.deadline)) {
    Abandon(plan, Rung::kNoWaits, kBudgetSpent);
    return RecordStep("free", Outcome::kTimedOut, time.start, plan.reason());
  }
  if (!plan.frees()) {
    return RecordStep("free", Outcome::kSkipped, time.start, plan.reason());
  }
  // On a thread of its own, in case a release hangs. It stops a little early,
  // so that running out of time does not cost the driver its destructors.
  const Clock::time_point stop = time.deadline - Spending::Left() / 16;
  const auto freed = std::make_shared<std::atomic<Freed>>();
  const bool returned = RunInDriver(time.deadline, [=] {
    Destructions destructions;
    *freed = FreeEverything(stop, Risky::kLeave);
    destructions.Await(stop);
  });
  const Freed result = returned ? freed->load() : Freed{};
  RecordStep("free", result.all ? Outcome::kDone : Outcome::kTimedOut,
             time.start, result.all ? "" : "the rest is left to the OS",
             result.count);
}

// Step 4.
void RunHeldHandlers(const Plan& plan, [[maybe_unused]] int status) {
  const Clock::time_point start = Clock::now();
  const bool all = plan.handlers() == HeldHandlers::kAll;
  if (plan.handlers() == HeldHandlers::kStreams) {
    platform::RunHeldHandlers(plan.handlers());
  } else {
    report::WriteReport();  // In case they crash.
#if !defined(_WIN32)
    // Windows has none to run here, and would kill this thread as it ends, with
    // whatever lock it held.
    const Watchdog watchdog(status);
#endif
    platform::RunHeldHandlers(plan.handlers());
  }
  RecordStep("driver-destructors", all ? Outcome::kDone : Outcome::kSkipped,
             start, all ? "" : plan.reason());
}

// Steps 3 to 5.
void Finish(Plan plan, int status) {
  // With nothing held back, the driver is gone or going by now.
  const bool holds_back = platform::HoldsAnythingBack();
  if (holds_back) SetPhase(Phase::kClosed);
  FreeAtExit(plan);
  if (!holds_back) {
    for (const char* step : {"driver-destructors", "absorb"}) {
      RecordStep(step, Outcome::kSkipped, Clock::now(), plan.reason());
    }
    return;
  }
  if (!ForkSituation().inherited_objects) {
    const Spending time;
    // Nothing may be pulled from under running work.
    if (DriverMayBeRunning(std::min(time.deadline, time.start + kPatience))) {
      plan.LimitHandlersTo(HeldHandlers::kStreams);
    }
  }
  RunHeldHandlers(plan, status);
  RecordStep("absorb", Outcome::kDone, Clock::now());
  ParkThreadsUntil(Clock::now() +
                   std::min(Spending::Left(), kLongestParkAfterEnd));
}

void TakeStock() {
  if (report::IsReportWanted()) FreezeCensus();
  if (CurrentSettings().leaks && !ForkSituation().forked) {
    objects::ReportLeaks();
  }
}

// What the DLLs' destructors have released is no leak.
std::optional<int> OnLibrariesEnded() {
  if (!TakesStock() && !CurrentSettings().error_exitcode) return std::nullopt;
  std::optional<int> status;
  report::IgnoringOom([&] {
    if (platform::AnyLockHeld()) {
      return report::Warn(
          "leaks were not counted: Windows ended a thread inside the layer.");
    }
    TakeStock();
    report::WriteReport(report::Progress::kComplete);
    status = StatusFor(programs_status);
  });
  return status != passed_status ? status : std::nullopt;
}

// Returns whether destructors of the program's are still to come.
bool AwaitLibraries() {
  std::vector<platform::Address> drivers;
  for (const objects::Driver& driver : objects::Drivers()) {
    drivers.push_back(driver.code);
  }
  if (!platform::AwaitLibraries(drivers,
                                platform::HoldDrivers{objects::MayAct()},
                                OnLibrariesEnded)) {
    return false;
  }
  // By then only the names that were looked up before can be had from a PDB.
  if (CurrentSettings().leaks && CurrentSettings().stacks) {
    std::set<report::StackId> sites;
    objects::ForEachRecord([&](const objects::Record& record) {
      if (record.Load().count != 0) sites.insert(record.made());
    });
    std::ranges::for_each(sites, report::Resolve);
  }
  return true;
}

// A second thread in exit() must not run destructors under the drain. But a
// callback that calls it never returns, so the drain cannot end.
void OnSecondExit() {
  if (IsExitingThread() || CurrentPhase() != Phase::kDraining) return;
  if (IsInsideCall()) return SetPhase(Phase::kBypass);
  platform::WaitUntil(Clock::time_point::max(),
                      [] { return CurrentPhase() != Phase::kDraining; });
}

}  // namespace

void OnExitBegan(bool first) {
  if (!BeginExit()) return OnSecondExit();
  platform::StopWaitingForReaders();
  Plan plan;
  Assess(plan);
  const auto begin = [&] {
    auto* const step = new Beginning{plan, {}, {}};
    report::SetListener(nullptr, nullptr);
    if (objects::MayAct()) {
      DrainAtExit(*step, first);
    } else if (!ForkSituation().forked) {
      step->abandoned.Survey();
      step->abandoned.Report();
    }
    step->ended = Clock::now();
    plan = step->plan;
    beginning = step;
    // On Windows, this is then the last that the layer hears of the exit.
    if (!CurrentSettings().hooks) report::WriteReport();
  };
  if (!RecordsAreSound() || !report::IgnoringOom(begin))
    KeepOut(plan, kUnsound);
  HoldDrainedThreadsUntil(Clock::now() +
                          std::min(Spending::Left(), kLongestHoldAfterDrain));
  const Phase next = LateCalls(plan);
  if (!ChangePhase(Phase::kDraining, next)) ChangePhase(Phase::kRunning, next);
  if (next == Phase::kOutliving && AnyOtherIsHeldBack()) {
    WatchLateCalls();
  }
}

void OnDriverGoing() {
  if (objects::MayAct()) {
    ChangePhase(Phase::kOutliving, Phase::kBypass);
  } else {
    ChangePhase(Phase::kRunning, Phase::kObservedLate);
  }
}

bool TakesStock() {
  return CurrentSettings().leaks || report::IsReportWanted();
}

int OnProgramEnded(int status) {
  if (ended.exchange(true)) return status;
  JoinExit();
  MuteCallbacks();
  const Beginning* const step = beginning;
  Plan plan = step != nullptr ? step->plan : Plan();
  Assess(plan);
  if (step == nullptr && objects::MayAct()) KeepOut(plan, kUnsound);
  if (platform::AnyDriverIsClient()) {
    plan.LowerTo(Rung::kNoLateWait,
                 "a driver is a client of another, so the drivers ended first");
  }
  if (!platform::HoldsDriversBack()) {
    plan.LowerTo(Rung::kNoLateWait, "the exit hooks are not in place");
  }
  const bool forked = ForkSituation().forked;
  const auto finish = [&] {
    CheckThreadsAtEnd();
    const bool libraries_follow = AwaitLibraries();
    if (libraries_follow) {
      plan.LowerTo(Rung::kNoFrees, "a DLL's destructor may still use objects");
    } else {
      TakeStock();
    }
    if (!objects::MayAct()) return;
    if (step != nullptr) step->abandoned.Report();
    RecordStep(
        "outlive",
        platform::HoldsAnythingBack() ? Outcome::kDone : Outcome::kSkipped,
        step != nullptr ? step->ended : Clock::now());
    Finish(plan, status);
    if (libraries_follow && plan.waits()) {
      platform::AwaitIdleDrivers(
          Clock::now() + std::min(Spending::Left(), kLongestWaitForIdle));
    }
  };
  const bool sound = RecordsAreSound();
  programs_status = status;
  if (sound && report::IgnoringOom(finish)) {
    return passed_status = Conclude(status);
  }
  // With no way to tell whether the driver is idle, unless it has no threads.
  plan.LimitHandlersTo(forked ? HeldHandlers::kShared : HeldHandlers::kStreams);
  platform::RunHeldHandlers(plan.handlers());
  return sound ? Conclude(status) : status;
}

}  // namespace clguard::shutdown
