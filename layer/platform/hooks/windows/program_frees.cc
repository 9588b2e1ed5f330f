// Every C runtime's free, delete and realloc ends in HeapFree or HeapReAlloc,
// whether it is a DLL or is linked in. So those are the imports to redirect.

#include "layer/platform/hooks/program_frees.h"

#include <windows.h>

#include <cstring>

#include "layer/platform/hooks/block_sizes.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

constinit FreeEvents free_events{};  // Set before any hook can run.
constinit std::atomic<std::uint64_t> modules_hooked = 0;
constinit std::atomic<bool> any_hooked = false;

// A C runtime's heap lasts. Another private one may be gone before a late free.
enum class Heaps : bool { kOfProcess, kAll };

std::optional<HeapBlock> IfInUse(Heaps heaps, HANDLE heap, void* block) {
  if (addresses_in_use.IsEmpty() || block == nullptr || IsDetaching() ||
      (heaps == Heaps::kOfProcess && heap != GetProcessHeap())) {
    return std::nullopt;
  }
  const HeapBlock whole{reinterpret_cast<Address>(block),
                        HeapSize(heap, 0, block)};
  const bool in_use = whole.size != 0 && whole.size != SIZE_MAX &&
                      addresses_in_use.MayHold(whole.start, whole.size);
  return in_use ? std::optional(whole) : std::nullopt;
}

bool OfferHeapFree(const char* name, HANDLE heap, HeapBlock block) {
  const KeepLastError keep;
  const auto function = [](void* late, std::uintptr_t from, std::uintptr_t) {
    HeapFree(reinterpret_cast<HANDLE>(from), 0, late);
  };
  return free_events.freeing(name, block,
                             {function, reinterpret_cast<void*>(block.start),
                              reinterpret_cast<std::uintptr_t>(heap), 0});
}

// A Windows heap keeps the size that was asked for.
void* Noted(void* block, SIZE_T size) {
  if (KeepsBlockSizes() && block != nullptr) {
    NoteBlock({{reinterpret_cast<Address>(block), size}, size});
  }
  return block;
}

void Forget(HANDLE heap, void* block) {
  if (!KeepsBlockSizes() || block == nullptr || IsDetaching()) return;
  const KeepLastError keep;
  ForgetBlock(reinterpret_cast<Address>(block), HeapSize(heap, 0, block));
}

struct ProgramAllocate {
  template <Next& kNext>
  static void* WINAPI Call(HANDLE heap, DWORD flags, SIZE_T size) {
    return Noted(As<decltype(HeapAlloc)>(kNext)(heap, flags, size), size);
  }
};

template <Heaps kHeaps>
struct ProgramFree {
  template <Next& kNext>
  static BOOL WINAPI Call(HANDLE heap, DWORD flags, void* block) {
    Forget(heap, block);
    const auto whole = IfInUse(kHeaps, heap, block);
    if (whole && OfferHeapFree("free", heap, *whole)) return TRUE;
    return As<decltype(HeapFree)>(kNext)(heap, flags, block);
  }
};

template <Heaps kHeaps>
struct ProgramResize {
  template <Next& kNext>
  static void* WINAPI Call(HANDLE heap, DWORD flags, void* block, SIZE_T size) {
    Forget(heap, block);
    const auto old = IfInUse(kHeaps, heap, block);
    if (!old || (flags & HEAP_REALLOC_IN_PLACE_ONLY) != 0 ||
        !free_events.resizing("realloc", *old)) {
      return Noted(As<decltype(HeapReAlloc)>(kNext)(heap, flags, block, size),
                   size);
    }
    void* const copy = HeapAlloc(heap, flags, size);
    if (copy == nullptr) return nullptr;
    std::memcpy(copy, block, std::min<std::size_t>(size, old->size));
    if (!OfferHeapFree("realloc", heap, *old)) HeapFree(heap, 0, block);
    return copy;
  }
};

template <Heaps kHeaps>
bool HookModule(const PeImage& image) {
  bool any = false;
  for (const auto& [name, hook_for] :
       {Redirection{"HeapFree", HookFor<ProgramFree<kHeaps>>},
        Redirection{"HeapReAlloc", HookFor<ProgramResize<kHeaps>>}}) {
    for (const auto& import : image.ImportsOf(name)) {
      any |= RedirectSlot(import.slot, hook_for);
    }
  }
  // A block of a C runtime's is sure to be freed through its own imports.
  if (kHeaps == Heaps::kAll && KeepsBlockSizes()) {
    for (const auto& import : image.ImportsOf("HeapAlloc")) {
      RedirectSlot(import.slot, HookFor<ProgramAllocate>);
    }
  }
  return any;
}

bool HookAllModules() {
  bool any = false;
  ForEachModule([&](const Module& module) {
    if (IsCRuntime(module.path)) {
      any |= HookModule<Heaps::kAll>(PeImage(module.base));
    } else if (module.role == Module::Role::kProgram ||
               module.role == Module::Role::kLibrary) {
      any |= HookModule<Heaps::kOfProcess>(PeImage(module.base));
    }
  });
  return any;
}

}  // namespace

void PrepareToWatchFrees(const FreeEvents& events, Watch /*watch*/) {
  free_events = events;
}

void WatchFrees() {
  const std::uint64_t loaded = ModulesEverLoaded();
  if (free_events.freeing != nullptr &&
      modules_hooked.exchange(loaded) != loaded && HookAllModules()) {
    any_hooked = true;
  }
}

void WatchFreesOfNewModules() {
  if (any_hooked) WatchFrees();
}

std::optional<std::string> UnwatchedFreer() {
  return any_hooked ? std::nullopt : std::optional<std::string>("the program");
}

bool MayStillBeAllocated(const SizedBlock& block) {
  return IsReadable(reinterpret_cast<void*>(block.start));
}

std::optional<SizedBlock> UnlistedBlockAt(Address /*start*/) {
  return std::nullopt;
}

std::function<bool(Address)> FindHeap() {
  return [](Address address) {
    MEMORY_BASIC_INFORMATION region{};
    VirtualQuery(reinterpret_cast<void*>(address), &region, sizeof region);
    return region.State == MEM_COMMIT && region.Type == MEM_PRIVATE;
  };
}

}  // namespace clguard::platform
