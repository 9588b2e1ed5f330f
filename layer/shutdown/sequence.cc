#include "layer/shutdown/sequence.h"

#include "layer/objects/blocks.h"
#include "layer/objects/census.h"
#include "layer/platform/os/process.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/report/report_files.h"
#include "layer/shutdown/abandoned_work.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/destructions.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/free.h"
#include "layer/shutdown/hazards.h"
#include "layer/shutdown/journal.h"
#include "layer/shutdown/late_calls.h"
#include "layer/shutdown/plan.h"
#include "layer/shutdown/user_events.h"
#include "layer/shutdown/watchdog.h"

namespace clguard::shutdown {
namespace {

using platform::Clock;
using report::Outcome;
using namespace std::chrono_literals;

constexpr Duration kLongestHoldAfterDrain = 250ms;
// A thread parked at the closed gate may yet be needed by a straggling handler.
constexpr Duration kLongestParkAfterEnd = 500ms;

// What step 1 leaves for the later ones, which another thread may run.
struct Beginning {
  Situation situation;
  AbandonedWork abandoned;
  Clock::time_point ended;
};
constinit std::atomic<const Beginning*> beginning = nullptr;
constinit std::atomic<bool> ended = false;

// Takes no lock.
Situation Assess() {
  const Settings& settings = CurrentSettings();
  Situation situation = ForkSituation();
  situation.observing = !objects::MayAct();
  situation.inside_call = IsInsideCall();
  situation.loader_gone = history.loader_gone;
  situation.told_to_abandon = settings.exit == ExitPolicy::kAbandon;
  situation.told_to_leave_objects = settings.exit == ExitPolicy::kDrain;
  situation.no_hooks = !platform::HoldsDriversBack();
  // A signal handler may have interrupted the layer under one of its locks.
  if (situation.inside_call && !platform::WaitUntil(Clock::now() + 100ms, [] {
        return !platform::AnyLockHeld();
      })) {
    DistrustRecords();
  }
  situation.records_unsound = !RecordsAreSound();
  return situation;
}

void ReportAbandoned(const Plan& plan) {
  if (!plan.abandons_work) return;
  report::Report({.kind = report::FindingKind::kUnfinishedWork,
                  .call = "exit",
                  .what = plan.reason,
                  .action = "abandoned that work and freed nothing",
                  .blames_caller = false});
}

// Step 1.
void DrainAtExit(Beginning& step, bool first) {
  const Spending time;
  Situation& situation = step.situation;
  situation.inside_loader = platform::BlocksThreads() ||
                            (AnyQueueOf(&objects::Traits::needs_live_thread) &&
                             platform::HoldsLoaderLock());
  if (!situation.inherited_objects) {
    platform::HoldBackNewDriverModules();
    DropCallbacksIntoReturnedFrames();
  }
  if (ChoosePlan(situation).late_calls == Phase::kOutliving) {
    SetPhase(Phase::kDraining);
    situation.dead_memory = TouchesDeadMemory();
    situation.compiler_may_be_gone =
        !first && history.first_launch_pending && UnfinishedCommands() != 0;
  }
  const Plan plan = ChoosePlan(situation);
  if (!plan.drains) {
    return RecordStep("drain", Outcome::kSkipped, time.start, plan.reason);
  }
  step.abandoned.Survey();
  const std::uint64_t commands = UnfinishedCommands();
  const Drained drained = Drain(Stage::kProgramAlive, time.deadline);
  platform::HoldBackNewDriverModules();
  if (drained == Drained::kQuiet) {
    return RecordStep("drain", Outcome::kDone, time.start, "", commands);
  }
  step.abandoned = {};
  situation.inside_call = drained == Drained::kCallbackExited;
  situation.budget_spent = true;
  situation.synchronous_driver_busy =
      AnyQueueOf(&objects::Traits::synchronous, &objects::QueueWork::Busy);
  RecordStep("drain",
             situation.inside_call ? Outcome::kSkipped : Outcome::kTimedOut,
             time.start, ChoosePlan(situation).reason, commands);
}

// The waiting part of step 3.
void WaitForLateWork(Situation& situation, Clock::time_point deadline) {
  situation.dead_memory = TouchesDeadMemory();
  if (situation.dead_memory) return;
  // Other threads may be enqueueing until they reach the closed gate.
  situation.budget_spent = !platform::WaitUntil(
      deadline, [] { return !OthersInside(Stalled::kIgnore); });
  if (situation.budget_spent) return;
  situation.unflushed_work = HasUnflushed(Commands::kThatMatter);
  situation.unflushed_trifles = HasUnflushed(Commands::kAny);
  situation.stalled_transfer = StallsUnrelatedTransfer();
  const bool waits = ChoosePlan(situation).waits_again;
  for (const objects::Hold& event : UnsetUserEvents()) {
    waits ? FailUserEvent(*event, "exit")
          : ReportUnset(*event, "exit", "left that work undone");
  }
  situation.budget_spent =
      waits && Drain(Stage::kProgramGone, deadline) != Drained::kQuiet;
}

// Step 3.
void FreeAtExit(Situation& situation) {
  const Spending time;
  if (ChoosePlan(situation).waits_again) {
    WaitForLateWork(situation, time.deadline);
    ReportAbandoned(ChoosePlan(situation));
    if (situation.budget_spent) {
      return RecordStep("free", Outcome::kTimedOut, time.start,
                        ChoosePlan(situation).reason);
    }
  }
  if (const Plan plan = ChoosePlan(situation); !plan.frees) {
    return RecordStep("free", Outcome::kSkipped, time.start, plan.reason);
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
void RunHeldHandlers(const Plan& plan, int status) {
  const Clock::time_point start = Clock::now();
  const bool all = plan.handlers == platform::HeldHandlers::kAll;
  if (plan.handlers == platform::HeldHandlers::kStreams) {
    platform::RunHeldHandlers(plan.handlers);
  } else {
    report::WriteReport();  // In case they crash.
    const Watchdog watchdog(status);
    platform::RunHeldHandlers(plan.handlers);
  }
  RecordStep("driver-destructors", all ? Outcome::kDone : Outcome::kSkipped,
             start, all || !plan.reason ? "" : plan.reason);
}

// Steps 3 to 5.
void Finish(Situation situation, int status) {
  // With nothing held back, the driver is gone or going by now.
  const bool holds_back = platform::HoldsAnythingBack();
  if (holds_back) SetPhase(Phase::kClosed);
  FreeAtExit(situation);
  if (!holds_back) {
    for (const char* step : {"driver-destructors", "absorb"}) {
      RecordStep(step, Outcome::kSkipped, Clock::now(),
                 ChoosePlan(situation).reason);
    }
    return;
  }
  if (!situation.inherited_objects) {
    const Spending time;
    situation.driver_may_be_running =
        DriverMayBeRunning(std::min(time.deadline, time.start + kPatience));
  }
  RunHeldHandlers(ChoosePlan(situation), status);
  RecordStep("absorb", Outcome::kDone, Clock::now());
  ParkThreadsUntil(Clock::now() +
                   std::min(Spending::Left(), kLongestParkAfterEnd));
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
  Situation situation = Assess();
  const auto begin = [&] {
    auto* const step = new Beginning{situation, {}, {}};
    report::SetListener(nullptr, nullptr);
    if (!situation.observing) {
      DrainAtExit(*step, first);
      ReportAbandoned(ChoosePlan(step->situation));
    } else if (!situation.forked) {
      step->abandoned.Survey();
      step->abandoned.Report("left it to the driver");
    }
    step->ended = Clock::now();
    situation = step->situation;
    beginning = step;
    // On Windows, this is then the last that the layer hears of the exit.
    if (!CurrentSettings().hooks) report::WriteReport();
  };
  situation.records_unsound = !RecordsAreSound() || !report::IgnoringOom(begin);
  HoldDrainedThreadsUntil(Clock::now() +
                          std::min(Spending::Left(), kLongestHoldAfterDrain));
  const Phase next = ChoosePlan(situation).late_calls;
  if (!ChangePhase(Phase::kDraining, next)) ChangePhase(Phase::kRunning, next);
  if (next == Phase::kOutliving && AnyStalledWait()) WatchLateCalls();
}

void OnDriverGoing() {
  if (objects::MayAct()) {
    ChangePhase(Phase::kOutliving, Phase::kBypass);
  } else {
    ChangePhase(Phase::kRunning, Phase::kObservedLate);
  }
}

int OnProgramEnded(int status) {
  if (ended.exchange(true)) return status;
  JoinExit();
  MuteCallbacks();
  const Situation now = Assess();
  const Beginning* const step = beginning;
  Situation situation = step != nullptr ? step->situation : now;
  situation.inside_call |= now.inside_call;
  situation.no_hooks = now.no_hooks;
  const auto finish = [&] {
    const Settings& settings = CurrentSettings();
    if (report::IsReportWanted()) FreezeCensus();
    if (settings.leaks && !situation.forked) objects::ReportLeaks();
    if (situation.observing) return;
    if (step != nullptr) step->abandoned.Report("waited for it to finish");
    RecordStep(
        "outlive",
        platform::HoldsAnythingBack() ? Outcome::kDone : Outcome::kSkipped,
        step != nullptr ? step->ended : Clock::now());
    Finish(situation, status);
  };
  situation.records_unsound |= step == nullptr && !situation.inside_call;
  if (!now.records_unsound && report::IgnoringOom(finish))
    return Conclude(status);
  // With no way to tell whether the driver is idle, unless it has no threads.
  situation.records_unsound = true;
  situation.driver_may_be_running = !situation.forked;
  platform::RunHeldHandlers(ChoosePlan(situation).handlers);
  return now.records_unsound ? status : Conclude(status);
}

}  // namespace clguard::shutdown
