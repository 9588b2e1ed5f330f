#include "layer/entry/tables.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "layer/entry/loader_watch.h"
#include "layer/entry/recording.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/entry/table_calls.h"
#include "layer/objects/lookup.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/hooks/linux/loaders.h"
#include "layer/report/log.h"
#include "layer/shutdown/arming.h"

namespace clguard::entry {
namespace {

// What TablesLock guards.
struct Takeover {
  std::recursive_mutex mutex;
  std::vector<cl_platform_id> platforms;
  platform::Address loader = 0;
  bool start_was_tried = false;
};

Takeover& State() {
  static auto* const state = new Takeover;
  return *state;
}

constinit std::atomic<bool> any_refused = false;

// A table may end with its version's last call.
std::size_t SizeFor(int version) {
  const std::size_t last =
      version >= 310 ? (api::kSlotCount - 1) * sizeof(void*)
      : version >= 300
          ? offsetof(cl_icd_dispatch, clSetContextDestructorCallback)
      : version >= 220
          ? offsetof(cl_icd_dispatch, clSetProgramSpecializationConstant)
      : version >= 210
          ? offsetof(cl_icd_dispatch, clSetDefaultDeviceCommandQueue)
      : version >= 200 ? offsetof(cl_icd_dispatch, clSetKernelExecInfo)
      : version >= 120 ? offsetof(cl_icd_dispatch, clCreateFromGLTexture)
      : version >= 110
          ? offsetof(cl_icd_dispatch, clCreateEventFromGLsyncKHR)
          : offsetof(cl_icd_dispatch, clGetExtensionFunctionAddress);
  return last / sizeof(void*) + 1;
}

void ExpectUnseenObjects() {
  for (std::size_t i = 0; i < objects::kKinds.size(); ++i) {
    objects::NoteUnseenMaker(static_cast<objects::Kind>(i));
  }
}

bool IsTaken(void** live) {
  return std::ranges::count(Tables(), live, &Table::live) != 0;
}

void Refuse(const std::string& why) {
  NoteTableRefused();
  report::Warn("a driver was opened past the layer: " + why + ".");
}

// Returns false if there is no room.
bool Copy(Table table) {
  if (table_count == kMostTables) {
    Refuse("there are too many dispatch tables");
    return false;
  }
  std::copy_n(table.live, table.size, table.original.begin());
  tables[table_count] = table;
  ++table_count;
  return true;
}

void Overwrite(std::size_t index) {
  const Table& table = tables[index];
  Slots slots = FrontsFor(index);
  for (std::size_t i = 0; i < table.size; ++i) {
    if (table.original[i] == nullptr) slots[i] = nullptr;
  }
  if (!platform::OverwriteWords(table.live, {slots.data(), table.size})) {
    Refuse("its dispatch table cannot be written");
  }
}

bool StartWithAllPlatforms() {
  Takeover& state = State();
  state.start_was_tried = true;
  if (SetFront(Start({RouteBelow(), api::kSlotCount, state.loader,
                      state.platforms})) == nullptr) {
    return false;
  }
  Route none = Route::kNone;
  route.compare_exchange_strong(none, Route::kTables);
  tables_guarded = true;
  return true;
}

// Returns an address in its driver, or 0 if it has none or is known.
platform::Address AddPlatform(cl_platform_id id) {
  Takeover& state = State();
  if (id == nullptr || std::ranges::count(state.platforms, id) != 0) return 0;
  auto* const dispatch = *reinterpret_cast<cl_icd_dispatch**>(id);
  if (dispatch == nullptr || dispatch->clGetPlatformInfo == nullptr) return 0;
  const auto code =
      reinterpret_cast<platform::Address>(dispatch->clGetPlatformInfo);
  auto* const live = reinterpret_cast<void**>(dispatch);
  if (!IsTaken(live)) {
    const int version = objects::VersionOf(dispatch->clGetPlatformInfo, id);
    if (!Copy({live, SizeFor(version), {}, platform::PinModule(code)}))
      return 0;
  }
  state.platforms.push_back(id);
  return code;
}

}  // namespace

TablesLock::TablesLock() { State().mutex.lock(); }

TablesLock::~TablesLock() { State().mutex.unlock(); }

void TakeTables(std::span<const cl_platform_id> platforms,
                platform::Address loader) {
  const TablesLock lock;
  NoteLoaded();
  if (route == Route::kStandIn || platform::InsideExit()) return;
  if (route == Route::kLayer && !AnyTableTaken() && AnyOtherLayer()) {
    return Refuse("a second loader found it, and the first has other layers");
  }
  const std::size_t first_new = table_count;
  bool any_new = false;
  for (cl_platform_id id : platforms) {
    const platform::Address code = AddPlatform(id);
    any_new |= code != 0;
    if (code != 0 && IsGuarding() && objects::DriverIndex(id) == 0) {
      platform::NoteLateDriver(code);
    }
  }
  if (!any_new) return;
  State().loader = loader;
  if (IsGuarding() && StartWithAllPlatforms()) shutdown::AfterHeavyCall();
  // Last, so that no call of the layer's can come back to it.
  for (std::size_t i = first_new; i < table_count; ++i) Overwrite(i);
}

void TakeFurtherTable(void** live, const Table& maker) {
  if (live == nullptr || IsTaken(live)) return;
  report::IgnoringOom([&] {
    const TablesLock lock;
    if (IsTaken(live) || AnyTableRefused()) return;
    Table table = maker;
    table.live = live;
    // A copy of a table that was already taken leads to the layer as it is.
    constexpr std::size_t kFinish =
        offsetof(cl_icd_dispatch, clFinish) / sizeof(void*);
    if (live[kFinish] != maker.live[kFinish]) {
      if (Copy(table)) Overwrite(table_count - 1);
    } else if (table_count < kMostTables) {
      tables[table_count] = table;
      ++table_count;
    }
  });
}

bool AnyTableTaken() { return table_count != 0; }

bool StartOnTables() {
  if (tables_guarded || !AnyTableTaken()) return tables_guarded;
  report::IgnoringOom([] {
    const TablesLock lock;
    if (!State().start_was_tried) StartWithAllPlatforms();
  });
  return tables_guarded;
}

void OnPlatformCall() {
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
          (library.has_layers || !IsWatched(library))) {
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
