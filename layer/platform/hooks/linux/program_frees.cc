// A slot that the dynamic loader has filled is redirected like a driver's. For
// lazy slots and later modules, the function's entry in its library's symbol
// table is changed instead: the loader then binds them to the hook itself,
// before any constructor runs.

#include "layer/platform/hooks/program_frees.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layer/platform/hooks/linux/patch.h"

namespace clguard::platform {
namespace {

enum class Does : std::uint8_t { kFree, kFreeSized, kResize, kUnmap };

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
                             CLGUARD_DELETES("_ZdaPv", "operator delete[]")};
#undef CLGUARD_DELETES

// Set before the hook is written anywhere, like the events.
struct Original {
  Relaxed<FreeCall::Function*> function;
  // Of the same library, if it has one.
  Relaxed<std::size_t (*)(void*)> usable_size;
};
constinit std::array<Original, std::size(kFreers)> originals{};
constinit FreeEvents free_events{};

[[gnu::noinline]] void OfferFree(const Freer& freer, std::size_t size,
                                 FreeCall call) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  const HeapBlock block{reinterpret_cast<Address>(call.block), size};
  if (!free_events.freeing(freer.name, block, call)) call();
}

template <std::size_t kIndex>
void ProgramFree(void* block, std::uintptr_t second, std::uintptr_t third) {
  const Original& original = originals[kIndex];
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
  auto* const resize = reinterpret_cast<void* (*)(void*, std::size_t)>(
      reinterpret_cast<void*>(original.function()));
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

// A mapping can be cut anywhere, so the filter of first bytes is no use here.
template <std::size_t kIndex>
int ProgramUnmap(void* start, std::size_t size) {
  const FreeCall call{originals[kIndex].function(), start, size, 0};
  const auto address = reinterpret_cast<Address>(start);
  if (!addresses_in_use.IsEmpty() && size != 0 && address % PageSize() == 0) {
    const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
    const std::size_t pages = (size + PageSize() - 1) & ~(PageSize() - 1);
    if (free_events.freeing(kFreers[kIndex].name, {address, pages}, call)) {
      return 0;
    }
  }
  return reinterpret_cast<int (*)(void*, std::size_t)>(
      reinterpret_cast<void*>(call.function))(start, size);
}

template <std::size_t kIndex>
Address FreerHook() {
  if constexpr (kFreers[kIndex].does == Does::kResize) {
    return reinterpret_cast<Address>(&ProgramResize<kIndex>);
  } else if constexpr (kFreers[kIndex].does == Does::kUnmap) {
    return reinterpret_cast<Address>(&ProgramUnmap<kIndex>);
  } else {
    return reinterpret_cast<Address>(&ProgramFree<kIndex>);
  }
}

struct Hooked {
  const char* symbol;
  Address function;
  Address hook;
};

// Changes the definition that new modules would be bound to.
std::optional<Hooked> HookDefinition(std::size_t index, Address hook) {
  const char* const symbol = kFreers[index].symbol;
  const auto function = reinterpret_cast<Address>(GlobalFunction(symbol));
  std::optional<Hooked> hooked;
  ForEachImage([&](const ElfImage& image) {
    if (!image.Contains(function)) return true;
    // Their operator delete calls free, which knows the block's size.
    Address* const word = image.NameStartsWith({"libstdc++", "libc++"})
                              ? nullptr
                              : image.ExportWord(symbol);
    if (word == nullptr) return false;
    originals[index].function.Set(
        reinterpret_cast<FreeCall::Function*>(function));
    originals[index].usable_size.Set(reinterpret_cast<std::size_t (*)(void*)>(
        image.Export("malloc_usable_size")));
    hooked = {symbol, function, hook};
    Patch patch;
    patch.Add(image, word, hook - image.base());
    const Guard guard(locks::patches);
    patch.Apply();
    return false;
  });
  return hooked;
}

}  // namespace

bool HookProgramFrees(const FreeEvents& events) {
  free_events = events;
  const auto hooks = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{FreerHook<kIndex>()...};
  }
  (std::make_index_sequence<std::size(kFreers)>());
  std::vector<Hooked> all;
  for (std::size_t i = 0; i < hooks.size(); ++i) {
    if (const auto hooked = HookDefinition(i, hooks[i])) all.push_back(*hooked);
  }
  bool any = false;
  ForEachImage([&](const ElfImage& image) {
    // The layer's own frees concern no command, and the allocator unmaps pages
    // under locks that the hook would need.
    const bool allocates =
        image.Contains(reinterpret_cast<Address>(originals[0].function()));
    if (image.Contains(hooks[0])) return true;
    Patch patch;
    for (const Hooked& each : all) {
      for (Address* slot : image.ImportSlots(each.symbol)) {
        const Address value = std::atomic_ref(*slot).load();
        if (allocates && image.Contains(value)) {
          patch.Add(image, slot, each.function);
        } else if (!allocates && value == each.function) {
          patch.Add(image, slot, each.hook);
        }
      }
    }
    const Guard guard(locks::patches);
    any |= IsRelocated(image) && patch.Apply();
    return true;
  });
  return any && !all.empty();
}

}  // namespace clguard::platform
