#include "layer/shutdown/loader_lock.h"

#include <array>
#include <atomic>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"
#include "layer/report/log.h"

namespace clguard::shutdown {

namespace {

// PoCL has one that does its work inside the calls, and offers it if asked.
constinit std::atomic<bool> has_inline_device = false;

}  // namespace

bool NeedsItsThreads(const objects::Driver& driver) {
  return driver.needs_its_threads && !has_inline_device;
}

std::string LibraryBeingRun() {
  using Role = platform::Module::Role;
  std::array<platform::Address, 128> frames;
  std::string name;
  // Outwards from the caller, which may be a DLL that that one uses.
  for (const platform::Address frame :
       std::span(frames).first(platform::CaptureStack(frames))) {
    const auto module = platform::ModuleAt(frame);
    if (!module) continue;
    if (module->role == Role::kRuntime && !name.empty()) break;
    if (module->role == Role::kLibrary) name = report::ShortName(module->path);
  }
  return name.empty() ? "a DLL" : name;
}

void BeforeDevicesStart(const char* call, cl_platform_id platform) {
  static constinit std::array<std::atomic<bool>, 256> started{};
  // With no platform, loaders take their first.
  const std::uint8_t index = platform != nullptr
                                 ? objects::DriverIndex(platform)
                                 : std::uint8_t{!objects::Drivers().empty()};
  const objects::Driver& driver = objects::DriverAt(index);
  if (!driver.needs_its_threads || started[index].exchange(true)) return;
  report::IgnoringOom([&] {
    const std::string devices =
        platform::GetVariable("POCL_DEVICES").value_or("");
    has_inline_device = absl::StrContains(devices, "basic") ||
                        absl::StrContains(devices, "minimal");
    if (!platform::BlocksThreads() || has_inline_device) return;
    report::Warn(absl::StrFormat(
        "%s, called from a constructor or destructor of %s, is about to hang: "
        "\"%s\" waits for new threads, and Windows starts none until that has "
        "returned. Start OpenCL later, in a function that the program calls.",
        call, LibraryBeingRun(), driver.name));
  });
}

void BeforeDevicesStart(const char* call,
                        const cl_context_properties* properties) {
  cl_platform_id platform = nullptr;
  for (; properties != nullptr && *properties != 0; properties += 2) {
    if (*properties == CL_CONTEXT_PLATFORM) {
      platform = reinterpret_cast<cl_platform_id>(properties[1]);
    }
  }
  BeforeDevicesStart(call, platform);
}

}  // namespace clguard::shutdown
