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

#include "layer/platform/exit_hooks.h"

#include <windows.h>

#include <vector>

#include "layer/platform/threads.h"
#include "layer/platform/windows/loaded_images.h"
#include "layer/platform/windows/pe_image.h"
#include "layer/platform/windows/win32.h"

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
  using Function = void(__cdecl*)(int);
  template <Function* kNext>
  static void __cdecl Hook(int status) {
    Began(CLGUARD_FRAME());
    (*kNext)(status);
  }
};

struct BeforeThreadsDie {
  using Function = void(WINAPI*)(int);
  template <Function* kNext>
  static void WINAPI Hook(int status) {
    Began(CLGUARD_FRAME());
    (*kNext)(IsDetaching() ? status : watchers.ended(status));
  }
};

// Slots differ in what they hold: there are several C runtimes, and other tools
// patch slots too. Each hook passes the call on to one such value.
template <class Moment, std::size_t kIndex = 0>
void* HookFor(void* old) {
  static constinit typename Moment::Function next = nullptr;
  if (next == nullptr) next = reinterpret_cast<decltype(next)>(old);
  if (reinterpret_cast<void*>(next) == old) {
    return reinterpret_cast<void*>(&Moment::template Hook<&next>);
  }
  constexpr std::size_t kMostValues = 8;
  if constexpr (kIndex + 1 < kMostValues) {
    return HookFor<Moment, kIndex + 1>(old);
  } else {
    return nullptr;
  }
}

template <class Moment>
bool Patch(void** slot) {
  void* const hook = HookFor<Moment>(*slot);
  MEMORY_BASIC_INFORMATION page{};
  VirtualQuery(slot, &page, sizeof page);
  // Some linkers put the slots among code, which other threads may be running.
  const bool code = page.Protect >= PAGE_EXECUTE;
  DWORD before = 0;
  if (hook == nullptr ||
      !VirtualProtect(slot, sizeof *slot,
                      code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE,
                      &before)) {
    return false;
  }
  InterlockedExchangePointer(slot, hook);
  VirtualProtect(slot, sizeof *slot, before, &before);
  return true;
}

void PatchImports(const Module& module) {
  const PeImage image(module.base);
  for (const char* name : {"ExitProcess", "RtlExitUserProcess"}) {
    for (const PeImage::Import& import : image.ImportsOf(name)) {
      sees_end |= Patch<BeforeThreadsDie>(import.slot);
    }
  }
  for (const PeImage::Import& import : image.ImportsOf("exit")) {
    if (IsCRuntime(import.library)) Patch<BeforeHandlers>(import.slot);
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
    PinModule(reinterpret_cast<Address>(add));
    reinterpret_cast<int (*)(void (*)())>(add)([] { Began(CLGUARD_FRAME()); });
  }
}

}  // namespace

bool InsideExit() { return IsDetaching(); }

void WatchForExit(const ExitEvents& events, Address loader,
                  MayPatch may_patch) {
  watchers = events;
  // The layer's own calls at exit go through the loader.
  PinModule(loader);
  AddExitHandlers();
  if (may_patch == MayPatch::kYes) ForEachModule(PatchImports);
}

std::optional<std::string> DeferDrivers(std::span<const Address> /*drivers*/) {
  if (sees_end) return std::nullopt;
  return "no import of ExitProcess could be patched";
}

// Drivers' destructors run when Windows detaches them, after `ended`.
void DeferNewDriverModules() {}
void RunDriverDestructors() {}

// The import slots come before every handler, whenever it was registered.
void WatchThisThread() {}
void RearmExitWatch(Rearm /*when*/) {}

bool IsDeadMemory(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(address, &region, sizeof region);
  if (region.State != MEM_COMMIT) return true;
  // Frames above the call to exit are whole. What lies below has returned.
  MEMORY_BASIC_INFORMATION stack{};
  VirtualQuery(&stack, &stack, sizeof stack);
  return region.AllocationBase == stack.AllocationBase &&
         reinterpret_cast<Address>(address) < exit_frame;
}

}  // namespace clguard::platform
