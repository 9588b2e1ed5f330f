#include "layer/entry/loader_watch.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "layer/api/extensions.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/entry/tables.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/os/threads.h"
#include "layer/report/log.h"
#include "layer/settings.h"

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
// The latest loader to list platforms, and the thread on which it did.
constinit std::atomic<Address> listing_loader = 0;
constinit std::atomic<platform::ThreadId> listing_thread = 0;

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

struct FindSymbol {
  template <Next& kNext>
  static void* Call(void* library, const char* name) {
    void* const function = As<decltype(dlsym)>(kNext)(library, name);
    if (function == nullptr) return nullptr;
    const std::string_view text = name;
    if (void* const hook = HookedForLoader(text, function)) return hook;
    if (text != "clGetExtensionFunctionAddress") return function;
    listing_loader = reinterpret_cast<Address>(CLGUARD_RETURN_ADDRESS());
    report::IgnoringOom([] { NoteStarted(listing_loader); });
    if (link_map* map = nullptr; dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) {
      NoteSeenDriver(map->l_addr);
    }
    return Hooked<LookUpInDriver>(function);
  }
};

// Unlike setenv, this is safe beside other threads, and no child inherits it.
struct ReadVariable {
  template <Next& kNext>
  static char* Call(const char* name) {
    char* value = As<char*(const char*)>(kNext)(name);
    if (name != std::string_view("OPENCL_LAYERS")) return value;
    report::IgnoringOom([&] {
      const std::string others = value != nullptr ? value : "";
      const auto self =
          platform::ModuleAt(reinterpret_cast<Address>(&WatchLoader));
      if (!self || others.find(platform::FileName(self->path)) != others.npos) {
        return;
      }
      // Loaders write into the text, and may keep it.
      static constinit std::atomic<std::string*> kept = nullptr;
      kept = new std::string(others.empty() ? self->path
                                            : others + ':' + self->path);
      value = kept.load()->data();
    });
    return value;
  }
};

}  // namespace

void WatchLoader(const platform::OpenClLibrary& loader) {
  static constexpr platform::Redirection kWithLayers[] = {
      {"getenv", HookFor<ReadVariable>},
      {"secure_getenv", HookFor<ReadVariable>},
      {"__secure_getenv", HookFor<ReadVariable>}};
  static constexpr platform::Redirection kWithout[] = {
      {"dlsym", HookFor<FindSymbol>}};
  if (IsWatched(loader) || route == Route::kStandIn) return;
  LoadSettings();
  if (CurrentSettings().mode == Mode::kOff) return DeclineToStart();
  if (loader.has_layers
          ? platform::RedirectImports(loader.extent.first, kWithLayers)
          : platform::RedirectImports(loader.extent.first, kWithout)) {
    watched_loaders.Add(loader.base);
  } else {
    report::Warn("the loader " + loader.path +
                 " cannot be watched, so its calls may pass the layer by.");
  }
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

void BeforeDlopen(const void* caller) {
  report::IgnoringOom([&] {
    const auto address = reinterpret_cast<Address>(caller);
    if (const auto loader = platform::LoaderAt(address)) {
      WatchLoader(*loader);
    } else if (listing_thread == platform::CurrentThread() && !IsGuarding() &&
               WhyPassive() == nullptr && !platform::IsInsideLoader()) {
      // The layer takes what was loaded between the drivers and its own start
      // for theirs, and this library is the program's.
      listing_thread = 0;
      StartOnTables();
    }
  });
}

bool IsPreloaded() { return !platform::FindExports("clguard_preload").empty(); }

void NoteSeenDriver(Address base) { seen_drivers.Add(base); }

bool WasDriverSeen(Address base) { return seen_drivers.Has(base); }

}  // namespace clguard::entry
