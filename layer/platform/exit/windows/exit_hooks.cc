// A Windows process's exit, in order, and where the layer hears of it:
//
//   exit()                                began, by the import slots
//     exit handlers, newest first         began, by the handler from init
//   ExitProcess                           began and ended, by the import slots
//     RtlExitUserProcess                  the same, by kernel32's slot
//       every other thread is killed
//       DLLs are detached, newest first   IsDetaching()
//
// A driver is a DLL, so it outlives the program's exit handlers unaided.
// detach_order.h makes it outlive the program's DLLs too.

#include "layer/platform/exit/exit_hooks.h"

#include <windows.h>

#include <vector>

#include "layer/platform/exit/windows/driver_threads.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

#if defined(_MSC_VER)
#define CLGUARD_FRAME() _AddressOfReturnAddress()
#else
#define CLGUARD_FRAME() __builtin_dwarf_cfa()
#endif

namespace clguard::platform {
namespace {

constinit ExitEvents watchers{};  // Set before any hook can run.
constinit bool sees_end = false;

// Where this thread's stack ended when it began to exit.
constinit thread_local Address exit_frame = 0;

void Began(const void* frame) {
  if (IsDetaching()) return;
  if (exit_frame == 0) exit_frame = reinterpret_cast<Address>(frame);
  watchers.began(true);
}

struct BeforeHandlers {
  template <Next& kNext>
  static void __cdecl Call(int status) {
    Began(CLGUARD_FRAME());
    As<void __cdecl(int)>(kNext)(status);
  }
};

struct BeforeThreadsDie {
  template <Next& kNext>
  static void WINAPI Call(int status) {
    threads_will_die = true;
    Began(CLGUARD_FRAME());
    As<void WINAPI(int)>(kNext)(IsDetaching() ? status
                                              : watchers.ended(status));
  }
};

void PatchImports(const Module& module) {
  const PeImage image(module.base);
  for (const char* name : {"ExitProcess", "RtlExitUserProcess"}) {
    for (const PeImage::Import& import : image.ImportsOf(name)) {
      sees_end |= RedirectSlot(import.slot, HookFor<BeforeThreadsDie>);
    }
  }
  for (const PeImage::Import& import : image.ImportsOf("exit")) {
    if (IsCRuntime(import.library)) {
      RedirectSlot(import.slot, HookFor<BeforeHandlers>);
    }
  }
}

// For exit() in a DLL that is loaded later, or with nothing patched. This DLL's
// own atexit would use a table that runs only when it is detached.
void AddExitHandlers() {
  std::vector<void*> adders;
  ForEachModule([&](const Module& module) {
    const PeImage image(module.base);
    void* add = image.Export("_crt_atexit");
    if (add == nullptr) add = image.Export("atexit");
    if (add != nullptr && IsCRuntime(module.path)) adders.push_back(add);
  });
  for (void* add : adders) {
    // Unloading a runtime would run its handlers.
    KeepLoaded(reinterpret_cast<Address>(add));
    reinterpret_cast<int (*)(void (*)())>(add)([] { Began(CLGUARD_FRAME()); });
  }
}

}  // namespace

bool InsideExit() { return IsDetaching(); }

void WatchForExit(const ExitEvents& events, Address loader,
                  const DriverRoots& drivers, MayPatch may_patch) {
  watchers = events;
  WatchDriverThreads(drivers.addresses, may_patch);
  // The layer's own calls at exit go through the loader.
  KeepLoaded(loader);
  AddExitHandlers();
  if (may_patch == MayPatch::kYes) ForEachModule(PatchImports);
}

std::optional<std::string> HoldDriversBack() {
  if (sees_end) return std::nullopt;
  return "no import of ExitProcess could be patched";
}

// Drivers' destructors run when Windows detaches them, after `ended`.
void HoldBackNewDriverModules() {}
bool DriverHasOpenedMore() { return false; }
bool HoldsDriversBack() { return sees_end; }
bool HoldsAnythingBack() { return sees_end; }
void NoteContextMaker() {}
bool AnyDriverIsClient() { return false; }
bool IsDriverCode(Address /*address*/) { return false; }
void RunHeldHandlers(HeldHandlers /*which*/) {}

// The import slots come before every handler, whenever it was registered.
void WatchThisThread() {}
void RearmExitWatch(Rearm /*when*/) {}

bool IsUnmapped(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(address, &region, sizeof region);
  return region.State != MEM_COMMIT;
}

bool IsInReturnedFrame(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(address, &region, sizeof region);
  // Frames above the call to exit are whole. What lies below has returned.
  MEMORY_BASIC_INFORMATION stack{};
  VirtualQuery(&stack, &stack, sizeof stack);
  return region.AllocationBase == stack.AllocationBase &&
         reinterpret_cast<Address>(address) < exit_frame;
}

}  // namespace clguard::platform
