#include "layer/shutdown/fork.h"

#include <algorithm>

#include "layer/objects/blocks.h"
#include "layer/objects/devices.h"
#include "layer/objects/drivers.h"
#include "layer/objects/put_off.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/fork_watch.h"
#include "layer/shutdown/gate.h"
#include "layer/timeline/host_uses.h"
#include "layer/timeline/late_hold.h"

namespace clguard::shutdown {
namespace {

constinit std::atomic<bool> forked = false;
constinit std::atomic<bool> lost_threads = false;
constinit std::atomic<std::uint64_t> parents_contexts = 0;
constinit std::atomic<bool> sound = true;

std::uint64_t Contexts() { return CreatedCount(objects::Type::kContext); }

}  // namespace

void OnForked() {
  forked = true;
  lost_threads = objects::DevicesEnumerated();
  parents_contexts = Contexts();
  objects::options.birth_flags.Set(objects::kMadeInThisFork);
  ForgetOtherThreads();
  // Taking the locks before the fork could deadlock with the program's own
  // fork handlers. So a child that finds one taken leaves the records alone.
  if (platform::AnyLockHeld() || ExitHasBegun()) {
    DistrustRecords();
    return SetPhase(objects::MayAct() ? Phase::kBypass : Phase::kForwardAll);
  }
  ChangePhase(Phase::kDraining, Phase::kRunning);
  objects::ForgetPutOffs();
  timeline::ForgetLateReleases();
  report::IgnoringOom(timeline::ForgetHostUses);
  report::IgnoringOom(report::ForgetFindings);
  if (lost_threads &&
      !std::ranges::all_of(objects::Drivers(), &objects::Traits::synchronous)) {
    WatchCallsAfterFork();
  }
}

ForkFacts ForkSituation() {
  return {.forked = forked,
          .inherited_objects = parents_contexts != 0,
          .driver_survived = !lost_threads && Contexts() != 0};
}

bool LostDriverThreads() { return lost_threads; }

bool RecordsAreSound() { return sound; }

void DistrustRecords() {
  sound = false;
  objects::StopKeepingBlocks();
}

}  // namespace clguard::shutdown
