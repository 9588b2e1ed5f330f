// Only slots that are called through are redirected, so `free` stays equal to
// itself and dlsym gives what it always did.

#include "layer/platform/hooks/program_frees.h"

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "layer/platform/hooks/block_sizes.h"
#include "layer/platform/hooks/linux/call_slots.h"
#include "layer/platform/hooks/linux/glibc_heap.h"
#include "layer/platform/hooks/linux/patch.h"
#include "layer/platform/os/process.h"

namespace clguard::platform {
namespace {

enum class Does : std::uint8_t {
  kFree,
  kFreeSized,
  kResize,
  kUnmap,
  // These are redirected only to keep blocks' sizes.
  kAllocate,
  kAllocateArray,
  kAllocateAligned,
  kAllocateInto,
  kResizeArray,
};

struct Freer {
  const char* symbol;
  const char* name;
  Does does;
};

#define CLGUARD_DELETES(prefix, name)                                         \
  {prefix, name, Does::kFree}, {prefix "St11align_val_t", name, Does::kFree}, \
      {prefix CLGUARD_MANGLED_SIZE, name, Does::kFreeSized}, {                \
    prefix CLGUARD_MANGLED_SIZE "St11align_val_t", name, Does::kFreeSized     \
  }

constexpr Freer kFreers[] = {{"free", "free", Does::kFree},
                             {"realloc", "realloc", Does::kResize},
                             {"munmap", "munmap", Does::kUnmap},
                             CLGUARD_DELETES("_ZdlPv", "operator delete"),
                             CLGUARD_DELETES("_ZdaPv", "operator delete[]"),
                             {"malloc", "", Does::kAllocate},
                             {"_Znw" CLGUARD_MANGLED_SIZE, "", Does::kAllocate},
                             {"_Zna" CLGUARD_MANGLED_SIZE, "", Does::kAllocate},
                             {"calloc", "", Does::kAllocateArray},
                             {"aligned_alloc", "", Does::kAllocateAligned},
                             {"memalign", "", Does::kAllocateAligned},
                             {"posix_memalign", "", Does::kAllocateInto},
                             {"reallocarray", "", Does::kResizeArray}};
#undef CLGUARD_DELETES

// Set before the hook is written anywhere, like the events.
struct Original {
  Relaxed<FreeCall::Function*> function;
  // Of the same library, if it has one.
  Relaxed<std::size_t (*)(void*)> usable_size;
};
constinit std::array<Original, std::size(kFreers)> originals{};
constinit FreeEvents free_events{};
constinit Relaxed<Watch> depth;
constinit Relaxed<bool> allocator_is_libc;
constinit std::atomic<bool> prepared = false;
constinit std::atomic<std::uint64_t> modules_watched = 0;

[[gnu::noinline]] void OfferFree(const Freer& freer, std::size_t size,
                                 FreeCall call) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  const HeapBlock block{reinterpret_cast<Address>(call.block), size};
  if (!free_events.freeing(freer.name, block, call)) call();
}

template <std::size_t kIndex, class Function>
Function* OriginalAs() {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void*>(originals[kIndex].function()));
}

void* Noted(const Original& original, void* block, std::size_t size) {
  if (KeepsBlockSizes() && block != nullptr && original.usable_size()) {
    NoteBlock({{reinterpret_cast<Address>(block), size},
               original.usable_size()(block)});
  }
  return block;
}

void Forget(const Original& original, void* block) {
  if (KeepsBlockSizes() && block != nullptr && original.usable_size()) {
    ForgetBlock(reinterpret_cast<Address>(block),
                original.usable_size()(block));
  }
}

// A function with one parameter ignores the second register.
template <std::size_t kIndex>
void* ProgramAllocate(std::size_t first, std::size_t second) {
  constexpr Does kDoes = kFreers[kIndex].does;
  return Noted(
      originals[kIndex],
      OriginalAs<kIndex, void*(std::size_t, std::size_t)>()(first, second),
      kDoes == Does::kAllocate        ? first
      : kDoes == Does::kAllocateArray ? first * second
                                      : second);
}

template <std::size_t kIndex>
int ProgramAllocateInto(void** block, std::size_t alignment, std::size_t size) {
  const int error = OriginalAs<kIndex, int(void**, std::size_t, std::size_t)>()(
      block, alignment, size);
  if (error == 0) Noted(originals[kIndex], *block, size);
  return error;
}

template <std::size_t kIndex>
void* ProgramResizeArray(void* block, std::size_t count, std::size_t size) {
  Forget(originals[kIndex], block);
  return Noted(originals[kIndex],
               OriginalAs<kIndex, void*(void*, std::size_t, std::size_t)>()(
                   block, count, size),
               count * size);
}

template <std::size_t kIndex>
void ProgramFree(void* block, std::uintptr_t second, std::uintptr_t third) {
  const Original& original = originals[kIndex];
  Forget(original, block);
  if (!addresses_in_use.IsEmpty() && block != nullptr) {
    std::size_t size = 1;  // All that is known of a private allocator's block.
    if constexpr (kFreers[kIndex].does == Does::kFreeSized) {
      size = std::max(size, second);
    } else if (const auto usable_size = original.usable_size()) {
      size = usable_size(block);
    }
    if (addresses_in_use.MayHold(reinterpret_cast<Address>(block), size))
        [[unlikely]] {
      return OfferFree(kFreers[kIndex], size,
                       {original.function(), block, second, third});
    }
  }
  original.function()(block, second, third);
}

template <std::size_t kIndex>
void* ProgramResize(void* block, std::size_t size) {
  const Original& original = originals[kIndex];
  const auto resize = [&](void* old, std::size_t bytes) {
    return Noted(original,
                 OriginalAs<kIndex, void*(void*, std::size_t)>()(old, bytes),
                 bytes);
  };
  Forget(original, block);
  const auto usable_size = original.usable_size();
  if (addresses_in_use.IsEmpty() || block == nullptr || !usable_size) {
    return resize(block, size);
  }
  const HeapBlock old{reinterpret_cast<Address>(block), usable_size(block)};
  if (!addresses_in_use.MayHold(old.start, old.size) ||
      !free_events.resizing(kFreers[kIndex].name, old)) {
    return resize(block, size);
  }
  void* const copy = size != 0 ? resize(nullptr, size) : nullptr;
  if (copy == nullptr && size != 0) return nullptr;
  if (copy != nullptr) std::memcpy(copy, block, std::min(size, old.size));
  static_assert(std::string_view(kFreers[0].symbol) == "free");
  OfferFree(kFreers[kIndex], old.size, {originals[0].function(), block, 0, 0});
  return copy;
}

template <std::size_t kIndex>
int ProgramUnmap(void* start, std::size_t size) {
  const auto address = reinterpret_cast<Address>(start);
  if (!addresses_in_use.IsEmpty() && size != 0 && address % PageSize() == 0) {
    const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
    const std::size_t pages = (size + PageSize() - 1) & ~(PageSize() - 1);
    // A mapping can be cut anywhere, and the filter knows only first bytes.
    if (depth() == Watch::kThorough || pages > (std::size_t{1} << 32) ||
        addresses_in_use.MayHold(address, pages)) {
      free_events.unmapping(kFreers[kIndex].name, {address, pages});
    }
  }
  return OriginalAs<kIndex, int(void*, std::size_t)>()(start, size);
}

template <std::size_t kIndex>
Address FreerHook() {
  if constexpr (kFreers[kIndex].does == Does::kResize) {
    return reinterpret_cast<Address>(&ProgramResize<kIndex>);
  } else if constexpr (kFreers[kIndex].does == Does::kUnmap) {
    return reinterpret_cast<Address>(&ProgramUnmap<kIndex>);
  } else if constexpr (kFreers[kIndex].does == Does::kAllocateInto) {
    return reinterpret_cast<Address>(&ProgramAllocateInto<kIndex>);
  } else if constexpr (kFreers[kIndex].does == Does::kResizeArray) {
    return reinterpret_cast<Address>(&ProgramResizeArray<kIndex>);
  } else if constexpr (kFreers[kIndex].does >= Does::kAllocate) {
    return reinterpret_cast<Address>(&ProgramAllocate<kIndex>);
  } else {
    return reinterpret_cast<Address>(&ProgramFree<kIndex>);
  }
}

Address HookAt(std::size_t index) {
  return []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{FreerHook<kIndex>()...};
  }
  (std::make_index_sequence<std::size(kFreers)>())[index];
}

Address OriginalAt(std::size_t index) {
  return reinterpret_cast<Address>(originals[index].function());
}

bool IsCxxRuntime(const ElfImage& image) {
  return image.NameStartsWith({"libstdc++", "libc++"});
}

// One that may own what the program gives to OpenCL.
bool IsClient(const ElfImage& image) {
  const auto is_opencl = [](const std::string& name) {
    return name.starts_with("libOpenCL.");
  };
  return image.path().empty() || IsCxxRuntime(image) ||
         image.path().find(".cpython-") != std::string_view::npos ||
         std::ranges::any_of(image.Needed(), is_opencl);
}

// The layer's own frees concern no command, and the allocator unmaps pages
// under locks that the hook would need.
bool IsExempt(const ElfImage& image) {
  return image.Contains(HookAt(0)) || image.Contains(OriginalAt(0));
}

// Whether the slot leads to the function, or will once it is bound.
bool LeadsTo(const ElfImage& image, Address* slot, std::size_t index) {
  const Address value = std::atomic_ref(*slot).load();
  return value == OriginalAt(index) || image.Contains(value);
}

void WatchModule(const ElfImage& image) {
  const bool matters = depth() == Watch::kThorough || IsClient(image);
  Patch patch;
  for (std::size_t i = 0; i < originals.size(); ++i) {
    if (OriginalAt(i) == 0) continue;
    const std::vector<Address*> slots =
        matters ? CallSlots(image, kFreers[i].symbol)
                : image.LinkageSlots(kFreers[i].symbol);
    for (Address* slot : slots) {
      // With RTLD_DEEPBIND, it would pass over an allocator of the program's.
      const bool is_sure = matters || allocator_is_libc() ||
                           std::atomic_ref(*slot).load() == OriginalAt(i);
      if (is_sure && LeadsTo(image, slot, i)) patch.Add(image, slot, HookAt(i));
    }
  }
  const Guard guard(locks::patches);
  if (IsRelocated(image)) patch.Apply();
}

bool FreesUnheard(const ElfImage& image) {
  for (std::size_t i = 0; i < originals.size(); ++i) {
    if (OriginalAt(i) == 0 || kFreers[i].does >= Does::kUnmap) continue;
    const auto leads_there = [&](Address* slot) {
      return LeadsTo(image, slot, i);
    };
    if (std::ranges::any_of(image.ImportSlots(kFreers[i].symbol),
                            leads_there)) {
      return true;
    }
  }
  return false;
}

void WatchNewModules() {
  const std::uint64_t loaded = ModulesEverLoaded();
  if (modules_watched.exchange(loaded) == loaded) return;
  ForEachImage([](const ElfImage& image) {
    if (!IsExempt(image)) WatchModule(image);
    return true;
  });
}

}  // namespace

void PrepareToWatchFrees(const FreeEvents& events, Watch watch) {
  free_events = events;
  depth.Set(watch);
  for (std::size_t i = 0; i < originals.size(); ++i) {
    if (kFreers[i].does >= Does::kAllocate && !KeepsBlockSizes()) continue;
    void* const function = GlobalFunction(kFreers[i].symbol);
    ForEachImage([&](const ElfImage& image) {
      if (!image.Contains(reinterpret_cast<Address>(function))) return true;
      // Their operator delete calls free, which knows the block's size.
      if (IsCxxRuntime(image)) return false;
      originals[i].function.Set(
          reinterpret_cast<FreeCall::Function*>(function));
      originals[i].usable_size.Set(reinterpret_cast<std::size_t (*)(void*)>(
          image.Export("malloc_usable_size")));
      if (i == 0) allocator_is_libc.Set(image.NameStartsWith({"libc.", "ld-"}));
      return false;
    });
  }
  prepared = OriginalAt(0) != 0;
  if (KeepsBlockSizes() && allocator_is_libc()) NoteGlibcBlocks();
}

void WatchFrees() {
  if (prepared && (modules_watched == 0 || depth() == Watch::kThorough)) {
    WatchNewModules();
  }
}

void WatchFreesOfNewModules() {
  if (modules_watched != 0) WatchNewModules();
}

std::optional<std::string> UnwatchedFreer() {
  std::optional<std::string> found;
  ForEachImage([&](const ElfImage& image) {
    // An allocator's calls from its own module go through no slot.
    const bool unheard =
        !prepared ||
        (image.Contains(OriginalAt(0))
             ? IsClient(image) || !originals[0].usable_size()
             : !IsExempt(image) && IsClient(image) && FreesUnheard(image));
    if (unheard) found = image.path().empty() ? "the program" : image.path();
    return !unheard;
  });
  return found;
}

bool MayStillBeAllocated(const SizedBlock& block) {
  return allocator_is_libc()
             ? GlibcRoomAt(block.start) == block.room
             : !UnwatchedFreer() &&
                   IsReadable(reinterpret_cast<void*>(block.start));
}

std::optional<SizedBlock> UnlistedBlockAt(Address start) {
  const auto room =
      allocator_is_libc() ? GlibcRoomOfMappedAt(start) : std::nullopt;
  return room ? std::optional(SizedBlock{{start, *room}, *room}) : std::nullopt;
}

std::function<bool(Address)> FindHeap() {
  using Ranges = std::map<Address, Address>;  // From the end to the start.
  Ranges anonymous, modules;
  ForEachImage([&](const ElfImage& image) {
    modules.emplace(image.Extent().second, image.Extent().first);
    return true;
  });
  std::string maps;
  if (ReadFile("/proc/self/maps", maps, 64 << 20)) anonymous[UINTPTR_MAX] = 0;
  for (const absl::string_view text : absl::StrSplit(maps, '\n')) {
    const std::string line(text);
    Address start = 0;
    Address end = 0;
    std::uint64_t inode = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
    if (std::sscanf(line.c_str(),
                    "%" SCNxPTR "-%" SCNxPTR " %*s %*s %*s %" SCNu64, &start,
                    &end, &inode) == 3 &&
        inode == 0 && !line.ends_with("[stack]")) {
      anonymous.emplace(end, start);
    }
  }
  return [=](Address address) {
    const auto has = [&](const Ranges& ranges) {
      const auto next = ranges.upper_bound(address);
      return next != ranges.end() && next->second <= address;
    };
    return has(anonymous) && !has(modules);
  };
}

}  // namespace clguard::platform
