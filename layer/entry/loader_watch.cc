#include "layer/entry/loader_watch.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "layer/api/extensions.h"
#include "layer/entry/tables.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/threads.h"
#include "layer/report/log.h"

namespace clguard::entry {
namespace {

using platform::Address;
using platform::As;
using platform::HookFor;
using platform::Next;

// Needs no lock and no destructor. When it is full, no more are added.
class AddressSet {
 public:
  void Add(Address address) {
    for (std::atomic<Address>& item : items_) {
      Address known = 0;
      if (item.compare_exchange_strong(known, address) || known == address) {
        return;
      }
    }
  }
  bool Has(Address address) const {
    return std::count(items_.begin(), items_.end(), address) != 0;
  }

 private:
  std::array<std::atomic<Address>, 128> items_{};
};

constinit AddressSet watched_loaders;
constinit AddressSet started_loaders;
constinit AddressSet seen_drivers;
// The latest loader to list platforms.
constinit std::atomic<Address> listing_loader = 0;

// A driver that no hook is left for works as it does with no layer.
template <class Hook>
void* Hooked(void* function) {
  void* const hook = HookFor<Hook>(function);
  if (hook == nullptr) NoteTableRefused();
  return hook != nullptr ? hook : function;
}

struct ListPlatforms {
  template <Next& kNext>
  static cl_int CL_API_CALL Call(cl_uint size, cl_platform_id* platforms,
                                 cl_uint* count_out) {
    cl_uint count = size;
    if (count_out == nullptr && platforms != nullptr) count_out = &count;
    const cl_int status = As<cl_int(cl_uint, cl_platform_id*, cl_uint*)>(kNext)(
        size, platforms, count_out);
    if (status == CL_SUCCESS && platforms != nullptr) {
      listing_thread = platform::CurrentThread();
      report::IgnoringOom([&] {
        TakeTables({platforms, std::min(size, *count_out)}, listing_loader);
      });
    }
    return status;
  }
};

// By now a cl_khr_icd 2.0 loader has made its table for the platform.
struct SetDispatchData {
  template <Next& kNext>
  static cl_int CL_API_CALL Call(cl_platform_id id, void* data) {
    const cl_int status = As<cl_int(cl_platform_id, void*)>(kNext)(id, data);
    if (status == CL_SUCCESS) {
      report::IgnoringOom([&] { TakeTables({&id, 1}, listing_loader); });
    }
    return status;
  }
};

// For the functions of a driver's that tell of its platforms. Otherwise null.
void* HookedForLoader(std::string_view name, void* function) {
  if (name == "clIcdGetPlatformIDsKHR") return Hooked<ListPlatforms>(function);
  return name == "clIcdSetPlatformDispatchDataKHR"
             ? Hooked<SetDispatchData>(function)
             : nullptr;
}

// A driver's clGetExtensionFunctionAddress, which loaders call past its table.
struct LookUpInDriver {
  template <Next& kNext>
  static void* CL_API_CALL Call(const char* name) {
    void* const function = As<void*(const char*)>(kNext)(name);
    if (function == nullptr) return nullptr;
    const std::string_view text = name;
    if (void* const hook = HookedForLoader(text, function)) return hook;
    const bool is_for_loader =
        text.starts_with("clIcd") || text == "clGetPlatformInfo";
    return !is_for_loader && StartOnTables()
               ? api::WrapExtension(name, function)
               : function;
  }
};

}  // namespace

void NoteWatched(const platform::OpenClLibrary& loader, bool is_watched) {
  if (is_watched) return watched_loaders.Add(loader.base);
  report::Warn("the loader " + loader.path +
               " cannot be watched, so its calls may pass the layer by.");
}

void* ShowToLoader(Address loader, Address driver, std::string_view name,
                   void* function) {
  if (void* const hook = HookedForLoader(name, function)) return hook;
  if (name != "clGetExtensionFunctionAddress") return function;
  listing_loader = loader;
  report::IgnoringOom([&] { NoteStarted(loader); });
  NoteSeenDriver(driver);
  return Hooked<LookUpInDriver>(function);
}

bool IsWatched(const platform::OpenClLibrary& loader) {
  return watched_loaders.Has(loader.base);
}

void NoteStarted(Address loader) {
  if (const auto module = platform::ModuleAt(loader)) {
    started_loaders.Add(module->base);
  }
}

bool HasStarted(const platform::OpenClLibrary& loader) {
  return started_loaders.Has(loader.base);
}

void NoteSeenDriver(Address base) { seen_drivers.Add(base); }

bool WasDriverSeen(Address base) { return seen_drivers.Has(base); }

}  // namespace clguard::entry
