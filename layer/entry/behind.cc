#include "layer/entry/behind.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "layer/api/dispatch.h"
#include "layer/entry/recording.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/platform/hooks/opencl_library.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"

namespace clguard::entry {
namespace {

constinit objects::Dispatch real{};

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

objects::Dispatch Target() {
  objects::Dispatch target = real;
  if (real.clGetExtensionFunctionAddress != nullptr) {
    target.clGetExtensionFunctionAddress = [](const char* name) {
      return InFront(name, real.clGetExtensionFunctionAddress(name));
    };
  }
  if (real.clGetExtensionFunctionAddressForPlatform != nullptr) {
    target.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id id,
                                                         const char* name) {
      return InFront(name,
                     real.clGetExtensionFunctionAddressForPlatform(id, name));
    };
  }
  return target;
}

}  // namespace

void OpenBehind(const void* stand_in, const cl_icd_dispatch*& calls) {
  real.clGetPlatformIDs = NoPlatforms;
  calls = &real;
  report::IgnoringOom([&] {
    LoadSettings();
    void* const library = FindReal();
    if (library == nullptr) return;
#define CLGUARD_ENTRY(name, ...)                     \
  real.name = reinterpret_cast<decltype(real.name)>( \
      platform::FunctionIn(library, #name));
#include "layer/api/entry_points.def"
#undef CLGUARD_ENTRY
    const auto code =
        reinterpret_cast<platform::Address>(real.clGetPlatformIDs);
    const bool is_loader = platform::IsIcdLoader(code);
    platform::BindToItself(code);

    // From here on a loader behind the stand-in cannot start the layer again.
    StartIfPending();
    Route none = Route::kNone;
    if (!route.compare_exchange_strong(none, Route::kStandIn)) {
      if (is_loader) return;  // It joins as any second loader does.
      return report::Warn(
          "the library behind the stand-in was opened past the layer, which "
          "another loader had started.");
    }
    const cl_icd_dispatch* const table =
        SetFront(Start({.target = Target(),
                        .count = api::kSlotCount,
                        .loader = reinterpret_cast<platform::Address>(stand_in),
                        .is_driver = !is_loader}));
    if (table != nullptr) calls = table;
    NoteDriversBehind();
  });
}

}  // namespace clguard::entry
