#include "layer/entry/startup.h"

#include <CL/cl_layer.h>

#include <atomic>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "layer/api/dispatch.h"
#include "layer/api/host_frees.h"
#include "layer/api/plugins.h"
#include "layer/api/relay.h"
#include "layer/entry/private_queries.h"
#include "layer/objects/blocks.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/os/process.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/arming.h"
#include "layer/shutdown/gate.h"

namespace clguard {
namespace {

constinit std::atomic<bool> guarding = false;
constinit std::atomic<const char*> why_passive = nullptr;
constinit std::atomic<std::int64_t> starting_process = 0;
constexpr const char* kModeIsOff = "CLGUARD_MODE is off";

// The program may change its working folder before the file is written.
void Anchor(std::string& pattern) {
  if (pattern.empty()) return;
  const std::string absolute = platform::AbsolutePath(pattern);
  const std::string folder =
      absolute.substr(0, absolute.size() - pattern.size());
  pattern.insert(0, absl::StrReplaceAll(folder, {{"%", "%%"}}));
}

void Publish(Settings settings) {
  const std::string log = absl::AsciiStrToLower(settings.log);
  if (log == kLogStderr || log == kLogOff) {
    settings.log = log;
  } else {
    Anchor(settings.log);
  }
  Anchor(settings.report);
  settings.stacks |= settings.validate.any();
  Anchor(settings.journal);
  const bool new_suppressions =
      settings.suppressions != CurrentSettings().suppressions;
  PublishSettings(settings);
  objects::options.stack_when_made.Set(settings.stacks || settings.leaks ||
                                       settings.report_every);
  objects::options.stack_when_released.Set(settings.stacks);
  if (new_suppressions) report::LoadSuppressions();
}

// Once the layer guards the process.
void ApplyHostMemory() {
  const HostMemory wanted = CurrentSettings().host_memory;
  if (wanted != HostMemory::kOff && !objects::MayAct()) {
    return report::Warn("CLGUARD_HOST_MEMORY does nothing in observe mode.");
  }
  if (objects::MayAct()) api::GuardHostMemory(wanted);
  objects::options.host_memory.Set(wanted);
}

const cl_icd_dispatch* Decline(const char* why) {
  why_passive = why;
  return nullptr;
}

}  // namespace

bool IsGuarding() { return guarding; }

platform::Address OtherGuardingCopy() {
  if (guarding) return 0;
  for (void* entry : platform::FindExports("clguard_is_active")) {
    const auto address = reinterpret_cast<platform::Address>(entry);
    const auto get_info = reinterpret_cast<pfn_clGetLayerInfo>(
        platform::FindExport(address, "clGetLayerInfo"));
    cl_bool answer = CL_FALSE;
    if (get_info != nullptr) {
      get_info(kLayerIsGuarding, sizeof answer, &answer, nullptr);
    }
    if (answer != CL_FALSE) return address;
  }
  return 0;
}

const char* WhyPassive() { return why_passive; }

void NoteLoaded() {
  if (const auto path =
          platform::GetVariable(std::string(kLoadedFileVariable))) {
    platform::AppendToFile(*path, "+", platform::IfMissing::kFail);
  }
}

void DeclineToStart() {
  NoteLoaded();
  Decline(kModeIsOff);
}

bool IsProcessThatStarted() {
  return starting_process == platform::ProcessId();
}

const cl_icd_dispatch* Start(const WayDown& way) {
  NoteLoaded();
  if (OtherGuardingCopy() != 0) return Decline("another copy is active");
  LoadSettings();
  const Mode mode = CurrentSettings().mode;
  if (mode == Mode::kOff) return Decline(kModeIsOff);
  // Its thread keys would be the program's, and its exit handlers never run.
  if (platform::IsInSecondNamespace()) {
    const char* const why = "OpenCL was loaded with dlmopen";
    if (why_passive == nullptr) {
      report::Warn(std::string("running unguarded: ") + why + ".");
    }
    return Decline(why);
  }
  if (platform::InsideExit()) {
    return Decline("OpenCL was first used while the process was exiting");
  }
  if (!api::SetTarget(way.target, way.count)) {
    return Decline("the loader's dispatch table is unusable");
  }

  objects::DiscoverDrivers(way.platforms, way.is_driver);
  if (mode == Mode::kObserve) {
    api::MuteOwnCalls();
    shutdown::ObserveAllCalls();
  } else {
    if (objects::AnyDriver(&objects::Driver::needs_live_thread)) {
      api::InstallRelay();
    }
    if (CurrentSettings().hooks) {
      objects::HookDriverHeaps();
      api::WatchPlugins();
    }
  }
  shutdown::Arm(way.loader);
  if (!guarding) ApplyHostMemory();
  starting_process = platform::ProcessId();
  guarding = true;
  return &api::OwnTable();
}

void LoadSettings() {
  [[maybe_unused]] static const bool loaded = [] {
    Settings settings;
    std::vector<std::string> faults;
    for (const auto& [name, value] : platform::Environment()) {
      if (!absl::AsciiStrToUpper(name).starts_with(kSettingPrefix) ||
          name == kLoadedFileVariable || name == entry::kOpenClVariable ||
          name == entry::kIsolateVariable) {
        continue;
      }
      if (auto fault = settings.Set(name, value)) faults.push_back(*fault);
    }
    Publish(settings);
    for (const std::string& fault : faults) {
      report::Warn(fault + ". It is ignored.");
    }
    return true;
  }();
}

std::optional<std::string> ChangeSetting(std::string_view name,
                                         std::string_view value) {
  Settings settings = CurrentSettings();
  auto fault = settings.Set(name, value);
  if (!fault) Publish(settings);
  return fault;
}

}  // namespace clguard
