#include "layer/entry/tables.h"

#include <algorithm>
#include <cstring>

#include "layer/entry/icd2.h"
#include "layer/entry/loader_watch.h"
#include "layer/entry/recording.h"
#include "layer/entry/routes.h"
#include "layer/entry/start_turn.h"
#include "layer/entry/startup.h"
#include "layer/entry/table_calls.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/hooks/loaders.h"
#include "layer/platform/os/lock.h"
#include "layer/report/log.h"
#include "layer/shutdown/arming.h"

namespace clguard::entry {
namespace {

// These lists, and `tables`, only grow. That takes locks::patches; reading them
// takes no lock.
constinit std::array<cl_platform_id, 64> platforms_met{};
constinit std::atomic<std::size_t> platform_count = 0;

// How many of the platforms the layer has been started with.
constinit std::atomic<std::size_t> platforms_started = 0;
constinit std::atomic<platform::Address> latest_loader = 0;
constinit std::array<std::atomic<bool>, kMostTables> overwritten{};
constinit std::atomic<bool> any_refused = false;

// A table may end with its version's last call.
std::size_t SizeFor(int version) {
  namespace slots = api::slots;
  return 1 + (version >= 310   ? slots::k_clGetKernelSuggestedLocalWorkSize
              : version >= 300 ? slots::k_clSetContextDestructorCallback
              : version >= 220 ? slots::k_clSetProgramSpecializationConstant
              : version >= 210 ? slots::k_clSetDefaultDeviceCommandQueue
              : version >= 200 ? slots::k_clSetKernelExecInfo
              : version >= 120 ? slots::k_clCreateFromGLTexture
              : version >= 110 ? slots::k_clCreateEventFromGLsyncKHR
                               : slots::k_clGetExtensionFunctionAddress);
}

void Refuse(const std::string& why) {
  NoteTableRefused();
  report::Warn("a driver was opened past the layer: " + why + ".");
}

// Adds a copy of `table.live`, unless there is one. The driver may have filled
// it from `source`, whose slots may already lead to the layer. Returns false if
// there is no room.
bool Copy(Table table, const Table* source) {
  {
    const platform::Guard guard(platform::locks::patches);
    if (TableAt(table.live) != nullptr) return true;
    if (table_count != kMostTables) {
      for (std::size_t i = 0; i < table.size; ++i) {
        const bool same = source != nullptr && i < source->size &&
                          table.live[i] == source->live[i];
        table.original[i] = same ? source->original[i] : table.live[i];
      }
      tables[table_count] = table;
      ++table_count;
      return true;
    }
  }
  Refuse("there are too many dispatch tables");
  return false;
}

void OverwriteNewTables() {
  for (std::size_t index = 0; index < table_count; ++index) {
    if (overwritten[index]) continue;
    const Table& table = tables[index];
    Slots slots = FrontsFor(index);
    for (std::size_t i = 0; i < table.size; ++i) {
      if (table.original[i] == nullptr) slots[i] = nullptr;
    }
    if (!platform::OverwriteWords(table.live, {slots.data(), table.size})) {
      Refuse("its dispatch table cannot be written");
    }
    overwritten[index] = true;
  }
}

// Returns an address in the driver, or 0 if the table is of no use.
platform::Address CopyTableOf(cl_platform_id id, void** live,
                              int latest_version) {
  if (live == nullptr) return 0;
  const auto get_info =
      reinterpret_cast<cl_icd_dispatch*>(live)->clGetPlatformInfo;
  const auto code = reinterpret_cast<platform::Address>(get_info);
  if (code == 0 || TableAt(live) != nullptr) return code;
  const int version =
      std::min(objects::VersionOf(get_info, id), latest_version);
  return Copy({live, SizeFor(version), {}, platform::PinModule(code)},
              TableAt(DriversTableOf(id)))
             ? code
             : 0;
}

// Returns whether it is new.
bool NotePlatform(cl_platform_id id) {
  {
    const platform::Guard guard(platform::locks::patches);
    if (std::ranges::count(platforms_met, id) != 0) return false;
    if (platform_count != platforms_met.size()) {
      platforms_met[platform_count] = id;
      ++platform_count;
      return true;
    }
  }
  Refuse("there are too many platforms");
  return false;
}

void AddPlatform(cl_platform_id id) {
  platform::Address code = CopyTableOf(id, DriversTableOf(id), 310);
  if (void** const data = LoadersDataOf(id)) {
    if (!LoadersDataIsTable(id)) {
      return Refuse("its loader keeps a dispatch table of an unknown form");
    }
    // The loader's table may be older than the driver.
    code = CopyTableOf(id, data, 300);
  }
  if (code != 0 && NotePlatform(id) && IsGuarding() &&
      objects::DriverIndex(id) == 0) {
    platform::NoteLateDriver(code);
  }
}

void StartWithAllPlatforms() {
  const std::size_t count = platform_count;
  if (platforms_started == count) return;
  const bool is_restart = IsGuarding();
  report::IgnoringOom([&] {
    if (SetFront(Start({RouteBelow(), api::kSlotCount, latest_loader,
                        std::span(platforms_met).first(count)})) == nullptr) {
      return;
    }
    Route none = Route::kNone;
    route.compare_exchange_strong(none, Route::kTables);
    tables_guarded = true;
    if (is_restart) shutdown::AfterHeavyCall();
  });
  platforms_started = count;
}

}  // namespace

void TakeTables(std::span<const cl_platform_id> platforms,
                platform::Address loader) {
  NoteLoaded();
  if (route == Route::kStandIn || platform::InsideExit()) return;
  if (route == Route::kLayer && !AnyTableTaken() && AnyOtherLayer()) {
    return Refuse("a second loader found it, and the first has other layers");
  }
  latest_loader = loader;
  for (cl_platform_id id : platforms) {
    if (id != nullptr) AddPlatform(id);
  }
  if (IsGuarding()) StartOnTables();
  // Last, so that no call of the layer's can come back to it.
  OverwriteNewTables();
}

void TakeFurtherTable(void** live, const Table& maker) {
  if (live == nullptr || AnyTableRefused()) return;
  report::IgnoringOom([&] {
    if (Copy({live, maker.size, {}, maker.code}, &maker)) OverwriteNewTables();
  });
}

bool AnyTableTaken() { return table_count != 0; }

bool StartOnTables() {
  if (platforms_started != platform_count) {
    if (const StartTurn turn; turn) StartWithAllPlatforms();
  }
  return tables_guarded;
}

void OnPlatformCall() {
  if (platform::IsDetaching()) return;
  static constinit std::atomic<std::uint64_t> modules_seen = 0;
  const std::uint64_t modules = platform::ModulesEverLoaded();
  if (!StartOnTables() || modules_seen.exchange(modules) == modules) return;
  // An older driver often has later calls all the same.
  for (const Table& table : Tables()) {
    if (table.size < SizeFor(300)) ExpectUnseenObjects();
  }
  // With a loader that nobody watched, clGetExtensionFunctionAddress hands out
  // the driver's own functions.
  report::IgnoringOom([] {
    for (const platform::OpenClLibrary& library : platform::OpenClLibraries()) {
      if (library.kind == platform::OpenClLibrary::Kind::kLoader &&
          !AreLookupsSeen(library)) {
        ExpectUnseenObjects();
      }
    }
  });
}

void SetLoaderBelow(const cl_icd_dispatch& target, cl_uint count) {
  std::memcpy(loader_below.data(), &target,
              std::min(count, api::kSlotCount) * sizeof(void*));
}

bool AnyOtherLayer() {
  return platform::FindExports("clGetLayerInfo").size() >
         platform::FindExports("clguard_is_active").size() +
             platform::FindExports(kRecordExport).size();
}

void NoteTableRefused() { any_refused = true; }

bool AnyTableRefused() { return any_refused; }

}  // namespace clguard::entry
