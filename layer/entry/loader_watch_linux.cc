// A loader that has layers finds this one at the end of OPENCL_LAYERS. Any
// other is heard through its dlsym.

#include <dlfcn.h>

#include <string_view>

#include "layer/entry/loader_watch.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/entry/tables.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/linux/elf_image.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::entry {
namespace {

using platform::Address;
using platform::As;
using platform::HookFor;
using platform::Next;

struct FindSymbol {
  template <Next& kNext>
  static void* Call(void* library, const char* name) {
    void* const function = As<decltype(dlsym)>(kNext)(library, name);
    if (function == nullptr) return nullptr;
    link_map* map = nullptr;
    const bool is_library = library != RTLD_DEFAULT && library != RTLD_NEXT &&
                            dlinfo(library, RTLD_DI_LINKMAP, &map) == 0;
    return ShowToLoader(reinterpret_cast<Address>(CLGUARD_RETURN_ADDRESS()),
                        is_library ? map->l_addr : 0, name, function);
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
  NoteWatched(loader,
              loader.has_layers
                  ? platform::RedirectImports(loader.extent.first, kWithLayers)
                  : platform::RedirectImports(loader.extent.first, kWithout));
}

bool AreLookupsSeen(const platform::OpenClLibrary& loader) {
  return !loader.has_layers && IsWatched(loader);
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

}  // namespace clguard::entry
