// `clguard run` has this DLL loaded ahead of the program's own. It then hears
// each loader through its GetProcAddress, and takes the drivers' tables, unless
// the loader is about to start the layer itself.

#include <windows.h>

#include <string_view>

#include "absl/strings/match.h"
#include "layer/entry/loader_watch.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/hooks/windows/descendants.h"
#include "layer/platform/hooks/windows/dll_main.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::entry {
namespace {

using platform::Address;
using platform::As;
using platform::HookFor;
using platform::Next;

constinit bool was_injected = false;
// The loader that will find the layer in OPENCL_LAYERS, by its base.
constinit std::atomic<Address> obedient_loader = 0;

// A bundled copy is named there only while clguard_enable starts the loader.
bool IsListedAsLayer() {
  const auto self = platform::ModuleAt(reinterpret_cast<Address>(&WatchLoader));
  return self &&
         absl::StrContains(platform::GetVariable("OPENCL_LAYERS").value_or(""),
                           platform::PathForLoader(self->path));
}

// A loader reads OPENCL_LAYERS only after it has opened its drivers. But it
// asks for OCL_ICD_FILENAMES before, and for neither in an elevated process.
struct ReadVariable {
  template <Next& kNext>
  static DWORD WINAPI Call(const char* name, char* value, DWORD size) {
    const auto caller = reinterpret_cast<Address>(CLGUARD_RETURN_ADDRESS());
    if (!platform::IsDetaching() && name != nullptr &&
        name == std::string_view("OCL_ICD_FILENAMES")) {
      report::IgnoringOom([&] {
        const auto loader = platform::LoaderAt(caller);
        Address none = 0;
        if (loader && loader->has_layers && IsListedAsLayer()) {
          obedient_loader.compare_exchange_strong(none, loader->base);
        }
      });
    }
    return As<decltype(GetEnvironmentVariableA)>(kNext)(name, value, size);
  }
};

// The settings are read no sooner, since the program may still change them.
bool WantsTablesOf(Address caller) {
  const auto loader = platform::ModuleAt(caller);
  if (route == Route::kStandIn || (loader && loader->base == obedient_loader)) {
    return false;
  }
  LoadSettings();
  if (CurrentSettings().mode != Mode::kOff) return true;
  DeclineToStart();
  return false;
}

struct FindSymbol {
  template <Next& kNext>
  static void* WINAPI Call(HMODULE library, const char* name) {
    const auto caller = reinterpret_cast<Address>(CLGUARD_RETURN_ADDRESS());
    void* function = As<decltype(Call<kNext>)>(kNext)(library, name);
    if (function != nullptr && !IS_INTRESOURCE(name) &&
        !platform::IsDetaching()) {
      report::IgnoringOom([&] {
        if (!WantsTablesOf(caller)) return;
        function = ShowToLoader(caller, reinterpret_cast<Address>(library),
                                name, function);
      });
    }
    return function;
  }
};

// By now its imports are filled in, and none of its code has run.
BOOL WINAPI BeforeLoaderStarts(HINSTANCE dll, DWORD reason, void* reserved) {
  const auto base = reinterpret_cast<Address>(dll);
  platform::EntryPoint* const own = platform::OwnEntryPoint(dll);
  platform::ReplaceEntryPoint(base, BeforeLoaderStarts, own);
  report::IgnoringOom([&] {
    if (const auto loader = platform::LoaderAt(base)) WatchLoader(*loader);
  });
  return own(dll, reason, reserved);
}

void StartWatching(HINSTANCE self) {
  const char* const injected =
      platform::PeImage(reinterpret_cast<Address>(GetModuleHandleW(nullptr)))
          .InjectedImport();
  was_injected = injected != nullptr && GetModuleHandleA(injected) == self;
  if (!was_injected) return;
  platform::InjectIntoChildren(injected);
  platform::CallAtNewLoader([](Address base) {
    platform::RedirectEntryPoint(base, BeforeLoaderStarts);
  });
  for (const platform::OpenClLibrary& library : platform::OpenClLibraries()) {
    if (library.kind == platform::OpenClLibrary::Kind::kLoader) {
      WatchLoader(library);
    }
  }
}

}  // namespace

void WatchLoader(const platform::OpenClLibrary& loader) {
  static constexpr platform::Redirection kLookup[] = {
      {"GetProcAddress", HookFor<FindSymbol>}};
  static constexpr platform::Redirection kVariables[] = {
      {"GetEnvironmentVariableA", HookFor<ReadVariable>}};
  if (IsWatched(loader)) return;
  platform::RedirectImports(loader.base, kVariables);
  NoteWatched(loader, platform::RedirectImports(loader.base, kLookup));
}

bool AreLookupsSeen(const platform::OpenClLibrary& loader) {
  return loader.base != obedient_loader && IsWatched(loader);
}

bool IsPreloaded() { return was_injected; }

}  // namespace clguard::entry

// It runs after this DLL's constructors, which list the modules.
extern "C" BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void*) {
  if (reason == DLL_PROCESS_ATTACH && !clguard::platform::IsDetaching()) {
    clguard::report::IgnoringOom([&] { clguard::entry::StartWatching(self); });
  }
  return TRUE;
}
