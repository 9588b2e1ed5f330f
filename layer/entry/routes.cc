// The first loader that has layers gets the layer in the usual way. Every other
// loader's calls are met in the drivers' tables.

#include "layer/entry/routes.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "layer/api/dispatch.h"
#include "layer/entry/loader_watch.h"
#include "layer/entry/recording.h"
#include "layer/entry/start_turn.h"
#include "layer/entry/startup.h"
#include "layer/entry/tables.h"
#include "layer/objects/drivers.h"
#include "layer/platform/hooks/loaders.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::entry {
namespace {

using platform::Address;
using platform::OpenClLibrary;
using Kind = OpenClLibrary::Kind;

constinit std::atomic<Address> layer_loader = 0;

std::vector<cl_platform_id> PlatformsBy(
    api::slots::clGetPlatformIDs::Pointer list) {
  cl_uint count = 0;
  if (list == nullptr || list(0, nullptr, &count) != CL_SUCCESS) count = 0;
  std::vector<cl_platform_id> platforms(count);
  if (count != 0) list(count, platforms.data(), nullptr);
  return platforms;
}

// Sends a call through the loader to each of its platforms.
bool CallsArriveFrom(const OpenClLibrary& loader) {
  namespace slots = api::slots;
  const auto find = [&](const char* name) {
    return platform::FindExport(loader.extent.first, name);
  };
  const auto list_devices =
      reinterpret_cast<slots::clGetDeviceIDs::Pointer>(find("clGetDeviceIDs"));
  return list_devices != nullptr &&
         std::ranges::all_of(
             PlatformsBy(reinterpret_cast<slots::clGetPlatformIDs::Pointer>(
                 find("clGetPlatformIDs"))),
             [&](cl_platform_id id) {
               return api::CallArrives(list_devices, id);
             });
}

// A loader cannot be called while it starts, and may be gone during exit. The
// last answer stands then.
std::optional<std::string> LoaderThatMissesLayer() {
  static constinit std::atomic<bool> missed = false;
  const bool can_call =
      !shutdown::ExitHasBegun() && !platform::IsInsideLoader();
  for (const OpenClLibrary& library : platform::OpenClLibraries()) {
    if (library.kind != Kind::kLoader || !HasStarted(library)) continue;
    if (can_call ? !CallsArriveFrom(library) : missed.load()) {
      missed = true;
      return absl::StrCat("a call through the loader ", library.path,
                          " did not reach the layer");
    }
  }
  return std::nullopt;
}

bool IsBehindLayer(const OpenClLibrary& library) {
  return WasDriverSeen(library.base) ||
         std::ranges::any_of(objects::Drivers(), [&](const auto& driver) {
           return library.Contains(driver.code);
         });
}

std::optional<std::string> StrayDriver() {
  for (const OpenClLibrary& library : platform::OpenClLibraries()) {
    if (library.kind == Kind::kDriver && !IsBehindLayer(library)) {
      return absl::StrCat("the driver ", library.path,
                          " was opened past the layer, which does not see its "
                          "calls");
    }
  }
  return std::nullopt;
}

// Nothing tells the layer of such a driver, so it looks once more at the end.
[[gnu::destructor]] void WarnOfStrayDriver() {
  if (platform::IsDetaching() || !IsGuarding() || !IsProcessThatStarted()) {
    return;
  }
  report::IgnoringOom([] {
    if (const auto stray = StrayDriver()) report::Warn(*stray + ".");
  });
}

}  // namespace

const cl_icd_dispatch* OnInitLayer(const cl_icd_dispatch& target, cl_uint count,
                                   Address loader) {
  NoteDriversBehind();
  if (route == Route::kStandIn) return nullptr;
  NoteStarted(loader);
  if (const StartTurn turn;
      turn && !AnyTableTaken() &&
      (layer_loader == 0 ||
       platform::ModuleAt(layer_loader) == platform::ModuleAt(loader))) {
    const cl_icd_dispatch* const table =
        SetFront(Start({target, count, loader}));
    if (table != nullptr) {
      SetLoaderBelow(target, count);
      layer_loader = loader;
      route = Route::kLayer;
    }
    return table;
  }
  if (const auto platforms = PlatformsBy(target.clGetPlatformIDs);
      !platforms.empty()) {
    TakeTables(platforms, loader);
  }
  StartOnTables();
  return nullptr;
}

const char* PrepareToEnable() {
  const std::vector<OpenClLibrary> libraries = platform::OpenClLibraries();
  const auto count = [&](Kind kind) {
    return std::ranges::count(libraries, kind, &OpenClLibrary::kind);
  };
  // Starting an idle loader would claim the objects of one that is at work.
  if (!IsGuarding() && !AnyTableTaken() && count(Kind::kLoader) > 1 &&
      count(Kind::kDriver) > 0) {
    return "OpenCL was used before clguard_enable";
  }
  for (const OpenClLibrary& library : libraries) {
    if (library.kind == Kind::kLoader) WatchLoader(library);
  }
  return nullptr;
}

void FinishEnabling() {
  StartOnTables();
  if (route != Route::kLayer || AnyTableTaken() || AnyOtherLayer()) return;
  std::vector<cl_platform_id> platforms;
  for (const objects::Driver& driver : objects::Drivers()) {
    platforms.push_back(driver.platform);
  }
  TakeTables(platforms, layer_loader);
}

void NoteDriversBehind() {
  for (const OpenClLibrary& library : platform::OpenClLibraries()) {
    if (library.kind == Kind::kDriver) NoteSeenDriver(library.base);
  }
}

void StartIfPending() {
  if (AnyTableTaken() && !IsGuarding()) StartOnTables();
}

std::optional<std::string> Bypass() {
  if (auto stray = StrayDriver()) return stray;
  if (AnyTableRefused()) return "a driver's table could not be taken over";
  if (auto missing = LoaderThatMissesLayer()) return missing;
  if (route != Route::kLayer || AnyTableTaken()) return std::nullopt;
  for (const OpenClLibrary& library : platform::OpenClLibraries()) {
    // One that is watched will be heard of when it starts.
    if (library.kind == Kind::kLoader && !library.has_layers &&
        !library.Contains(layer_loader) && !IsWatched(library) &&
        !IsPreloaded()) {
      return absl::StrCat("the loader ", library.path,
                          " has no layer support, so its calls pass the layer "
                          "by");
    }
  }
  return std::nullopt;
}

}  // namespace clguard::entry
