// Redirects the slots through which a module calls other modules' functions.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_IMPORTS_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_IMPORTS_H_

#include <atomic>
#include <cstddef>
#include <span>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// The function that a hook passes its call on to.
using Next = std::atomic<void*>;

template <class Function>
[[gnu::always_inline]] inline Function* As(const Next& next) {
  // Relaxed: it was set before the hook was written into a slot.
  return reinterpret_cast<Function*>(next.load(std::memory_order_relaxed));
}

// Slots of one name differ in what they hold: programs replace allocators,
// there are several C runtimes, and other tools patch slots too. So `Hook` has
// a member `template <Next& kNext> static Call`, and each value gets its own.
// Returns what to put in a slot that holds `old`, or null if there is no room.
template <class Hook, std::size_t kIndex = 0>
void* HookFor(void* old) {
  constexpr std::size_t kMostValues = 12;
  static constinit Next next = nullptr;
  auto* const hook = reinterpret_cast<void*>(&Hook::template Call<next>);
  void* known = nullptr;
  if (old == hook || next.compare_exchange_strong(known, old) || known == old) {
    return hook;
  }
  if constexpr (kIndex + 1 < kMostValues) {
    return HookFor<Hook, kIndex + 1>(old);
  } else {
    return nullptr;
  }
}

struct Redirection {
  const char* name;
  void* (*hook_for)(void* old);
};

// Redirects those of the imports that the module at `address` has, and keeps
// it loaded for good. Returns whether there was one. Takes the OS loader's
// lock, so it is for start-up.
bool RedirectImports(Address address, std::span<const Redirection> imports);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_IMPORTS_H_
