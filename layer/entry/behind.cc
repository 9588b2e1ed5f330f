#include "layer/entry/behind.h"

#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "layer/api/dispatch.h"
#include "layer/entry/recording.h"
#include "layer/entry/routes.h"
#include "layer/entry/start_turn.h"
#include "layer/entry/startup.h"
#include "layer/platform/hooks/opencl_library.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"

namespace clguard::entry {
namespace {

// The functions of the library behind the stand-in.
constinit std::atomic<const objects::Dispatch*> real = nullptr;

// Null if it is of no use, and `error` then says why.
void* OpenReal(const std::string& path, std::string& error) {
  void* const library = platform::OpenLibrary(path, error);
  if (library == nullptr) return nullptr;
  if (platform::FunctionIn(library, kStandInMark) != nullptr) {
    error = path + " is clguard's stand-in";
  } else if (platform::FunctionIn(library, "clGetPlatformIDs") == nullptr) {
    error = path + " has no clGetPlatformIDs";
  } else {
    return library;
  }
  return nullptr;
}

void* FindReal() {
  std::string error = "there is no other on the search path";
  // Not GetVariable: a process with raised privileges must not obey it.
  for (const auto& [name, path] : platform::Environment()) {
    if (name != kOpenClVariable || path.empty()) continue;
    void* const library = OpenReal(path, error);
    if (library == nullptr) {
      report::Warn(absl::StrCat(kOpenClVariable, ": ", error,
                                ". The program finds no OpenCL platform."));
    }
    return library;
  }
  for (const std::string& path : platform::OpenClOnSearchPath()) {
    if (void* library = OpenReal(path, error)) return library;
  }
  report::Warn(absl::StrCat("the stand-in finds no OpenCL library: ", error,
                            ". Set ", kOpenClVariable, " to its path."));
  return nullptr;
}

cl_int CL_API_CALL NoPlatforms(cl_uint, cl_platform_id*, cl_uint* count) {
  if (count != nullptr) *count = 0;
  return CL_PLATFORM_NOT_FOUND_KHR;
}

// The library's export of a function that has a slot lies past the layer.
void* InFront(const char* name, void* function) {
  void* const own = function != nullptr ? api::OwnEntry(name) : nullptr;
  return own != nullptr ? own : function;
}

constexpr objects::Dispatch kNoLibrary = [] {
  objects::Dispatch table{};
  table.clGetPlatformIDs = NoPlatforms;
  return table;
}();

// The Khronos loader has these slots, but gives them only by name.
void AddUnexported(objects::Dispatch& target) {
#define CLGUARD_SLOT(name, ...)                                        \
  if (auto& slot = api::slots::name::In(target);                       \
      slot == nullptr && (std::string_view(#name).ends_with("EXT") ||  \
                          std::string_view(#name).ends_with("KHR"))) { \
    slot = reinterpret_cast<api::slots::name::Pointer>(                \
        target.clGetExtensionFunctionAddress(#name));                  \
  }
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
}

objects::Dispatch Target(bool is_loader) {
  objects::Dispatch target = *real;
  if (target.clGetExtensionFunctionAddress != nullptr) {
    if (is_loader) AddUnexported(target);
    target.clGetExtensionFunctionAddress = [](const char* name) {
      return InFront(name, real.load()->clGetExtensionFunctionAddress(name));
    };
  }
  if (target.clGetExtensionFunctionAddressForPlatform != nullptr) {
    target.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id id,
                                                         const char* name) {
      return InFront(
          name,
          real.load()->clGetExtensionFunctionAddressForPlatform(id, name));
    };
  }
  return target;
}

// Threads that come at once each do this, since it needs the OS loader's lock
// and one of them may have that.
void FindFunctions() {
  LoadSettings();
  const objects::Dispatch* none = nullptr;
  void* const library = FindReal();
  if (library == nullptr) {
    real.compare_exchange_strong(none, &kNoLibrary);
    return;
  }
  auto* const table = new objects::Dispatch{};
  std::unique_ptr<objects::Dispatch> unless_first(table);
#define CLGUARD_SLOT(name, ...)                                               \
  api::slots::name::In(*table) = reinterpret_cast<api::slots::name::Pointer>( \
      platform::FunctionIn(library, #name));
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  platform::BindToItself(
      reinterpret_cast<platform::Address>(table->clGetPlatformIDs));
  if (real.compare_exchange_strong(none, table)) {
    std::ignore = unless_first.release();
  }
}

// Returns the layer's table, or null if calls are to go straight on.
const cl_icd_dispatch* StartInFront(platform::Address stand_in) {
  const bool is_loader = platform::IsIcdLoader(
      reinterpret_cast<platform::Address>(real.load()->clGetPlatformIDs));
  // From here on a loader behind the stand-in cannot start the layer again.
  Route none = Route::kNone;
  if (!route.compare_exchange_strong(none, Route::kStandIn)) {
    if (is_loader) return nullptr;  // It joins as any second loader does.
    report::Warn(
        "the library behind the stand-in was opened past the layer, which "
        "another loader had started.");
    return nullptr;
  }
  const cl_icd_dispatch* const table =
      SetFront(Start({.target = Target(is_loader),
                      .count = api::kSlotCount,
                      .loader = stand_in,
                      .is_driver = !is_loader}));
  NoteDriversBehind();
  return table;
}

}  // namespace

const cl_icd_dispatch* OpenBehind(std::atomic<const cl_icd_dispatch*>& calls) {
  // The real library, or a driver, may call back here while it starts.
  static constinit thread_local bool opening = false;
  if (!std::exchange(opening, true)) {
    report::IgnoringOom([&] {
      if (real == nullptr) FindFunctions();
      if (real == &kNoLibrary) {
        calls = real;
        return;
      }
      StartIfPending();
      if (const StartTurn turn; turn && calls == nullptr) {
        const cl_icd_dispatch* table = nullptr;
        report::IgnoringOom([&] {
          table = StartInFront(reinterpret_cast<platform::Address>(&calls));
        });
        calls = table != nullptr ? table : real.load();
      }
    });
    opening = false;
  }
  if (calls != nullptr) return calls;
  return real != nullptr ? real.load() : &kNoLibrary;
}

}  // namespace clguard::entry
