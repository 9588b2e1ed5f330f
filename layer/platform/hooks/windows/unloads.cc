#include "layer/platform/hooks/unloads.h"

#include <windows.h>

#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

constinit UnloadEvents unload_events{};  // Set before any hook can run.

// Whether the module at `from` is the one at `base`, or needs it.
bool Reaches(Address from, Address base) {
  std::vector<Module> all;
  ForEachModule([&](const Module& module) { all.push_back(module); });
  std::vector<Address> reached = {from};
  for (std::size_t i = 0; i < reached.size(); ++i) {
    if (reached[i] == base) return true;
    std::erase_if(all, [&](const Module& module) {
      const bool needed = PeImage(reached[i]).Imports(FileName(module.path));
      if (needed) reached.push_back(module.base);
      return needed;
    });
  }
  return false;
}

struct FreeLibraryHook {
  template <Next& kNext>
  static BOOL WINAPI Call(HMODULE library) {
    const auto closed = reinterpret_cast<Address>(library);
    if (!IsDetaching() && !BlocksThreads()) {
      const KeepLastError keep;
      unload_events.closing([&](Address base) {
        const std::optional<Module> module = ModuleAt(closed);
        const auto program =
            reinterpret_cast<Address>(GetModuleHandleW(nullptr));
        return module && module->base == closed && Reaches(closed, base) &&
               !Reaches(program, base);
      });
    }
    return As<decltype(FreeLibrary)>(kNext)(library);
  }
};

}  // namespace

void ListenForUnloads(const UnloadEvents& events) {
  unload_events = events;
  CallBeforeUnmapping(events.finalised);
}

bool WatchForUnload(const Module& /*module*/) {
  if (unload_events.closing == nullptr) return false;
  // Whoever will free the module has loaded it, and so is there by now.
  ForEachModule([](const Module& module) {
    if (module.role == Module::Role::kRuntime) return;
    for (const auto& import : PeImage(module.base).ImportsOf("FreeLibrary")) {
      RedirectSlot(import.slot, HookFor<FreeLibraryHook>);
    }
  });
  return true;
}

}  // namespace clguard::platform
