#include "layer/shutdown/sequence.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "layer/objects/census.h"
#include "layer/objects/devices.h"
#include "layer/objects/quarantine.h"
#include "layer/platform/exit_hooks.h"
#include "layer/platform/lock.h"
#include "layer/platform/process.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/abandoned_work.h"
#include "layer/shutdown/destructions.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/free.h"
#include "layer/shutdown/gate.h"
#include "layer/shutdown/journal.h"
#include "layer/shutdown/user_events.h"

namespace clguard::shutdown {
namespace {

using platform::Clock;
using report::Outcome;
using namespace std::chrono_literals;

// Freeing and the drivers' destructors get this long even if little of the
// budget is left. The destructors take their time without the layer too.
constexpr Duration kLeastToFinish = 1s;
constexpr Duration kLongestHoldAfterDrain = 250ms;
// A thread parked at the closed gate may yet be joined by a straggling handler.
constexpr Duration kLongestParkAfterEnd = 500ms;

constexpr const char* kBudgetSpent =
    "commands, builds or callbacks were still running when the time budget "
    "was spent";
constexpr const char* kDeadMemory =
    "a pending command uses host memory that no longer exists";

struct Sequence {
  std::atomic<bool> hooks = false;
  std::atomic<bool> began = false;
  std::atomic<bool> ended = false;
  std::atomic<bool> forked = false;
  std::atomic<bool> inherited_threads = false;
  std::atomic<bool> loader_gone = false;
  std::atomic<bool> cold_launch = false;
  // Why steps 3 and 4 must not run, or null.
  std::atomic<const char*> obstacle = nullptr;
  std::atomic<Duration> spent = Duration();
  std::atomic<Clock::time_point> drained_at = Clock::time_point();
  AbandonedWork abandoned;
};
constinit std::atomic<Sequence*> sequence = nullptr;

bool Observing() { return objects::options.observing(); }

Duration BudgetLeft() {
  const Settings& settings = CurrentSettings();
  if (settings.exit == ExitPolicy::kAbandon) return {};
  return std::max(Duration(), settings.timeout - sequence.load()->spent.load());
}

// Leaves the work to the driver, and rules out steps 3 and 4.
void GiveUp(const char* call, const char* why) {
  sequence.load()->obstacle = why;
  if (CurrentSettings().exit == ExitPolicy::kAbandon) return;  // As asked.
  report::Report({.kind = report::FindingKind::kUnfinishedWork,
                  .call = call,
                  .what = why,
                  .action = "abandoned that work and freed nothing",
                  .blames_caller = false});
}

// Why step 1 must not wait, or null.
const char* ReasonNotToDrain(bool first) {
  const Sequence& state = *sequence;
  if (CurrentSettings().exit == ExitPolicy::kAbandon) {
    return "CLGUARD_EXIT is abandon";
  }
  const char* hazard = nullptr;
  if (TouchesDeadMemory()) {
    hazard = kDeadMemory;  // Any delay is time for the driver to write there.
  } else if (!first && state.cold_launch && UnfinishedCommands() != 0) {
    hazard =
        "a first launch was pending, and without the exit hooks the "
        "driver's compiler may already be destroyed";
  }
  if (hazard != nullptr) GiveUp("exit", hazard);
  return hazard;
}

// Step 1. Returns the phase for step 2.
Phase DrainAtExit(bool first) {
  Sequence& state = *sequence;
  const Clock::time_point start = Clock::now();
  const auto skip = [&](const char* why) {
    RecordStep("drain", Outcome::kSkipped, start, why);
    return Phase::kOutliving;
  };
  const auto skip_all = [&](const char* why, Phase next) {
    state.obstacle = why;
    skip(why);
    return next;
  };

  if (state.forked) {
    return skip_all("this is a forked child", state.inherited_threads
                                                  ? Phase::kChildExit
                                                  : Phase::kBypass);
  }
  if (ThisThread().depth != 0) {
    return skip_all("exit began inside an OpenCL call or callback",
                    Phase::kBypass);
  }
  if (platform::BlocksThreads() ||
      (objects::AnyDriver(&objects::Driver::needs_live_thread) &&
       platform::HoldsLoaderLock())) {
    return skip_all("exit began in a library's constructor or destructor",
                    Phase::kBypass);
  }
  if (state.loader_gone) return skip_all("the loader is gone", Phase::kBypass);

  SetPhase(Phase::kDraining);
  if (const char* why = ReasonNotToDrain(first)) return skip(why);
  state.abandoned.Survey();
  const std::uint64_t commands = UnfinishedCommands();
  const bool quiet = Drain(Stage::kProgramAlive, start + BudgetLeft());
  state.spent = Clock::now() - start;
  RecordStep("drain", quiet ? Outcome::kDone : Outcome::kTimedOut, start,
             quiet ? "" : kBudgetSpent, commands);
  if (quiet) return Phase::kOutliving;

  state.abandoned = {};
  GiveUp("exit", kBudgetSpent);
  // The drain's thread may still be inside a driver that allows only one.
  return objects::AnyDriver(&objects::Driver::synchronous) ? Phase::kBypass
                                                           : Phase::kOutliving;
}

// The waiting part of step 3. Returns why nothing may be freed, or null.
const char* WaitForLateWork(Clock::time_point deadline) {
  if (TouchesDeadMemory()) return kDeadMemory;
  // Other threads may be enqueueing until they reach the closed gate.
  if (!platform::WaitUntil(deadline,
                           [] { return !OthersInside(Gated::kIgnore); })) {
    return kBudgetSpent;
  }
  const char* hazard = nullptr;
  if (HasUnflushedWork()) {
    hazard =
        "commands were never flushed, and the program is too far gone to "
        "start them";
  } else if (GatesUnrelatedTransfer()) {
    hazard =
        "a transfer is queued behind an unset user event, and its host "
        "memory may be gone";
  }
  for (const objects::Hold& event : UnsetUserEvents()) {
    if (hazard != nullptr) {
      ReportUnset(*event, "exit", "left that work undone");
    } else {
      FailUserEvent(*event, "exit");
    }
  }
  if (hazard != nullptr) return hazard;
  return Drain(Stage::kProgramGone, deadline) ? nullptr : kBudgetSpent;
}

// Step 3.
void FreeAtExit(Clock::time_point deadline) {
  const Clock::time_point start = Clock::now();
  if (const char* why = WaitForLateWork(start + BudgetLeft())) {
    GiveUp("exit", why);
    return RecordStep(
        "free", why == kBudgetSpent ? Outcome::kTimedOut : Outcome::kSkipped,
        start, why);
  }
  if (CurrentSettings().exit != ExitPolicy::kFree) {
    return RecordStep("free", Outcome::kSkipped, start,
                      "CLGUARD_EXIT leaves objects to the OS");
  }
  // Stopping early leaves time for the drivers' destructors.
  deadline -= kLeastToFinish / 4;
  Destructions destructions;
  const Freed freed = FreeEverything(deadline);
  destructions.Await(deadline);
  RecordStep("free", freed.all ? Outcome::kDone : Outcome::kTimedOut, start,
             freed.all ? "" : "the rest is left to the OS", freed.count);
}

// Writes the last words, and returns the status to exit with.
int Conclude(int status) {
  report::Attempt([] {
    report::LogRepeats();
    report::WriteReport();
  });
  const ExitCode code = CurrentSettings().error_exitcode;
  return status == 0 && code && report::FindingCount() != 0 ? *code : status;
}

// Ends the process at the deadline unless it is destroyed first.
class Watchdog {
 public:
  Watchdog(Clock::time_point deadline, int status) {
    std::ignore = platform::StartThread([step = step_, deadline, status] {
      const Clock::time_point start = Clock::now();
      platform::WaitUntil(deadline, [&] { return *step == nullptr; });
      const char* const stuck = step->exchange(nullptr);
      if (stuck == nullptr) return;
      RecordStep(stuck, Outcome::kTimedOut, start, "the driver hung");
      report::Report({.kind = report::FindingKind::kUnfinishedWork,
                      .call = "exit",
                      .what = "a driver hung while shutting down",
                      .action = "ended the process",
                      .blames_caller = false});
      platform::EndProcess(Conclude(status));
    });
  }
  ~Watchdog() { Enter(nullptr); }

  void Enter(const char* step) {
    // Null means that the watchdog has struck, and the process is ending.
    if (step_->exchange(step) == nullptr) {
      platform::WaitUntil(Clock::time_point::max(), [] { return false; });
    }
  }

 private:
  std::shared_ptr<std::atomic<const char*>> step_ =
      std::make_shared<std::atomic<const char*>>("free");
};

// Steps 3 to 5.
void FinishExit(int status) {
  Sequence& state = *sequence;
  const auto skip = [&](const char* step) {
    RecordStep(step, Outcome::kSkipped, Clock::now(), state.obstacle.load());
  };
  if (state.obstacle != nullptr) {
    for (const char* step : {"free", "driver-destructors", "absorb"}) {
      skip(step);
    }
    return;
  }

  SetPhase(Phase::kClosed);
  const absl::Cleanup unpark = [] {
    ParkThreadsUntil(Clock::now() + kLongestParkAfterEnd);
  };
  const Clock::time_point deadline =
      Clock::now() + std::max(BudgetLeft(), kLeastToFinish);
  // The margin lets a wait that uses up the budget end in the normal way.
  Watchdog watchdog(deadline + 100ms, status);
  FreeAtExit(deadline);

  if (state.obstacle != nullptr) {
    skip("driver-destructors");
  } else {
    watchdog.Enter("driver-destructors");
    report::WriteReport();  // In case they crash.
    const Clock::time_point start = Clock::now();
    platform::RunDriverDestructors();
    RecordStep("driver-destructors", Outcome::kDone, start);
  }
  RecordStep("absorb", Outcome::kDone, Clock::now());
}

void OnExitBegan(bool first) {
  Sequence& state = *sequence;
  if (state.began.exchange(true)) {
    // A second thread in exit() must not run destructors under the drain. A
    // callback that calls it never returns, so the drain cannot end.
    if (ThisThread().exiting || CurrentPhase() != Phase::kDraining) return;
    if (ThisThread().depth != 0) {
      state.obstacle = "exit was called again inside a callback";
      return SetPhase(Phase::kBypass);
    }
    platform::WaitUntil(Clock::time_point::max(),
                        [] { return CurrentPhase() != Phase::kDraining; });
    return;
  }
  BecomeExitingThread();
  Phase next = Phase::kBypass;
  const bool had_memory = report::Attempt([&] {
    // A signal handler may have interrupted the layer under one of its locks.
    if (ThisThread().depth != 0 &&
        !platform::WaitUntil(Clock::now() + 100ms,
                             [] { return !platform::Guard::AnyHeld(); })) {
      state.ended = true;
      return;
    }
    report::SetListener(nullptr, nullptr);
    if (!Observing()) {
      next = DrainAtExit(first);
    } else if (next = Phase::kRunning; !state.forked) {
      state.abandoned.Survey();
      state.abandoned.Report("left it to the driver");
    }
    // On Windows, this is then the last that the layer hears of the exit.
    if (!CurrentSettings().hooks) report::WriteReport();
  });
  if (!had_memory) state.obstacle = "out of memory";
  state.drained_at = Clock::now();
  HoldDrainedThreadsUntil(Clock::now() +
                          std::min(BudgetLeft(), kLongestHoldAfterDrain));
  if (!ChangePhase(Phase::kDraining, next)) ChangePhase(Phase::kRunning, next);
}

void OnDriverGoing() {
  if (Observing()) return SetPhase(Phase::kObservedLate);
  ChangePhase(Phase::kOutliving, Phase::kBypass);
}

int OnProgramEnded(int status) {
  Sequence& state = *sequence;
  if (state.ended.exchange(true)) return status;
  BecomeExitingThread();
  MuteCallbacks();
  report::Attempt([&] {
    const Settings& settings = CurrentSettings();
    if (!settings.report.empty()) FreezeCensus();
    if (settings.leaks && !state.forked) objects::ReportLeaks();
    if (Observing()) return;
    state.abandoned.Report("waited for it to finish");
    if (!state.hooks) state.obstacle = "the exit hooks are not in place";
    if (ThisThread().depth != 0) state.obstacle = "exit was called in a call";
    RecordStep("outlive", state.hooks ? Outcome::kDone : Outcome::kSkipped,
               state.drained_at);
    FinishExit(status);
  });
  return Conclude(status);
}

void OnForked() {
  Sequence& state = *sequence;
  state.forked = true;
  state.inherited_threads = objects::DevicesEnumerated();
  ForgetOtherThreads();
  // Taking the locks before the fork could deadlock with the program's own
  // fork handlers. So a child that finds one taken leaves the records alone.
  if (platform::Guard::AnyHeld() || state.began) {
    state.began = state.ended = true;
    return SetPhase(Observing() ? Phase::kForwardAll : Phase::kBypass);
  }
  ChangePhase(Phase::kDraining, Phase::kRunning);
  // Releasing the parent's objects could wait for threads that are not here.
  objects::ForgetDelayed();
  report::Attempt(report::ForgetFindings);
}

std::optional<std::string> InstallHooks() {
  if (Observing()) return "observe mode changes nothing";
  if (!CurrentSettings().hooks) return "CLGUARD_HOOKS is off";
  // A platform and the table that it starts with lie in its driver, unless they
  // are on the heap; the table's functions always do.
  std::vector<platform::Address> drivers;
  for (const objects::Driver& driver : objects::Drivers()) {
    const auto* table = *reinterpret_cast<cl_icd_dispatch**>(driver.platform);
    for (const void* address :
         {static_cast<const void*>(table),
          table ? reinterpret_cast<const void*>(table->clGetPlatformInfo)
                : nullptr}) {
      drivers.push_back(reinterpret_cast<platform::Address>(address));
    }
  }
  return platform::DeferDrivers(drivers);
}

// Runs `action` on idle drivers while other threads wait at the gate.
template <class Action>
const char* WhenDrained(Action action) {
  if (Observing()) return "observe mode changes nothing";
  if (ThisThread().depth != 0) return "a callback cannot wait for OpenCL work";
  if (platform::BlocksThreads()) {
    return "a DLL's constructor or destructor cannot wait for OpenCL work";
  }
  const Sequence& state = *sequence;
  if (state.forked && state.inherited_threads) {
    return "a forked child has none of the driver's threads";
  }
  const Clock::time_point deadline = Clock::now() + CurrentSettings().timeout;
  Phase before = Phase::kRunning;
  const bool paused = platform::WaitUntil(deadline, [&] {
    before = CurrentPhase();
    return before != Phase::kDraining &&
           (before > Phase::kOutliving ||
            ChangePhase(before, Phase::kDraining));
  });
  if (!paused) return kBudgetSpent;
  if (before > Phase::kOutliving) return "the process is too far into its exit";
  const absl::Cleanup resume = [&] {
    // If exit began on another thread meanwhile, that one moves the phase on.
    if (before != Phase::kRunning || !state.began) {
      ChangePhase(Phase::kDraining, before);
    }
  };
  return Drain(Stage::kProgramAlive, deadline) ? action(deadline)
                                               : kBudgetSpent;
}

}  // namespace

void Arm(platform::Address loader) {
  if (sequence != nullptr) {
    sequence.load()->loader_gone = false;
    return;
  }
  auto* const state = new Sequence;
  OpenJournal("the layer is starting");
  sequence = state;
  platform::WatchForExit({OnExitBegan, OnDriverGoing, OnProgramEnded, OnForked},
                         loader, platform::MayPatch{CurrentSettings().hooks});
  ThisThread();
  const std::optional<std::string> refusal = InstallHooks();
  state->hooks = !refusal;
  OpenJournal(refusal);
}

void OnLoaderGone() {
  Sequence& state = *sequence;
  if (state.began) return;
  DrainNow();
  if (!Observing()) objects::EvictAll();
  state.loader_gone = true;
}

void AfterHeavyCall() {
  if (sequence.load()->forked) return;
  report::Attempt(platform::DeferNewDriverModules);
  platform::RearmExitWatch(platform::Rearm::kAlways);
}

void AfterFirstLaunch() {
  sequence.load()->cold_launch = true;
  AfterHeavyCall();
}

void AfterWait() {
  std::atomic<bool>& cold_launch = sequence.load()->cold_launch;
  if (cold_launch && cold_launch.exchange(false)) AfterHeavyCall();
}

const char* DrainNow() {
  return WhenDrained([](Clock::time_point) -> const char* { return nullptr; });
}

const char* ShutDownNow() {
  return WhenDrained([](Clock::time_point deadline) -> const char* {
    for (const objects::Hold& event : UnsetUserEvents()) {
      const OwnVisit visit;
      FailUserEvent(*event, "clguard_shutdown");
    }
    if (!Drain(Stage::kProgramAlive, deadline) ||
        !Drain(Stage::kProgramGone, deadline)) {
      return kBudgetSpent;
    }
    {
      const OwnVisit visit;
      if (CurrentSettings().leaks) objects::ReportLeaks();
      FreeEverything(Clock::time_point::max());
    }
    // For the destructor callbacks that this sets off.
    return Drain(Stage::kProgramAlive, deadline) ? nullptr : kBudgetSpent;
  });
}

}  // namespace clguard::shutdown
