#include "layer/shutdown/arming.h"

#include "layer/objects/drivers.h"
#include "layer/platform/exit/driver_end.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/report/journal_writer.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/late_calls.h"
#include "layer/shutdown/sequence.h"
#include "layer/shutdown/steps.h"

namespace clguard::shutdown {
namespace {

constinit std::atomic<bool> armed = false;

platform::DriverRoots RootsOfDrivers() {
  platform::DriverRoots roots;
  for (const objects::Driver& driver : objects::Drivers()) {
    roots.addresses.push_back(
        reinterpret_cast<platform::Address>(driver.table));
    roots.addresses.push_back(driver.code);
    if (driver.runtime_export != nullptr) {
      roots.runtime_exports.push_back(driver.runtime_export);
    }
  }
  return roots;
}

std::optional<std::string> InstallHooks() {
  if (!objects::MayAct()) return "observe mode changes nothing";
  if (!CurrentSettings().hooks) return "CLGUARD_HOOKS is off";
  return platform::HoldDriversBack();
}

void ExitBegan(bool first) {
  journal::NoteStage(journal::Stage::kExiting);
  OnExitBegan(first);
}

int ProgramEnded(int status) {
  journal::NoteStage(journal::Stage::kCleaning);
  status = OnProgramEnded(status);
  journal::NoteStage(journal::Stage::kExited, status);
  return status;
}

}  // namespace

void Arm(platform::Address loader) {
  history.loader_gone = false;
  if (armed) return;
  OpenSteps("the layer is starting");
  armed = true;
  platform::follows_driver_end = CurrentSettings().late_calls;
  platform::WatchForExit({ExitBegan, OnDriverGoing, ProgramEnded, OnForked},
                         loader, RootsOfDrivers(),
                         platform::MayPatch{CurrentSettings().hooks});
  ListenForLateCalls(WatchLateCalls);
  ThisThread();
  OpenSteps(InstallHooks());
  report::IgnoringOom(report::StartReporting);
}

void AfterHeavyCall() {
  // A thread that was lost in the fork may have had the OS loader's list.
  if (!RecordsAreSound() || ForkSituation().inherited_objects) return;
  report::IgnoringOom(platform::HoldBackNewDriverModules);
  report::IgnoringOom(platform::WatchFreesOfNewModules);
  platform::RearmExitWatch(platform::Rearm::kAlways);
}

void AfterNewContext() {
  AfterHeavyCall();
  if (ForkSituation().inherited_objects) return;
  report::IgnoringOom(platform::NoteContextMaker);
}

void AfterFirstLaunch() {
  history.first_launch_pending = true;
  AfterHeavyCall();
}

void AfterWait() {
  std::atomic<bool>& pending = history.first_launch_pending;
  if ((pending && pending.exchange(false)) || platform::DriverHasOpenedMore()) {
    AfterHeavyCall();
  }
}

}  // namespace clguard::shutdown
