// Hears of the frees of every module, for CLGUARD_HOST_MEMORY=guard.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_PROGRAM_FREES_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_PROGRAM_FREES_H_

#include "layer/platform/hooks/address_filter.h"
#include "layer/platform/hooks/heap_hooks.h"

namespace clguard::platform {

// The free of a heap block that holds none of these goes unheard.
inline constinit AddressFilter addresses_in_use;

// These run on any thread, and under any lock. `name` is the program's call.
struct FreeEvents {
  // Returns true if it will make the call itself.
  bool (*freeing)(const char* name, HeapBlock block, const FreeCall& call);
  // Returns true if the block must stay as it is. The program then gets a copy,
  // and `freeing` hears of the original.
  bool (*resizing)(const char* name, HeapBlock block);
};

// Returns false if there was nothing to redirect. Takes the OS loader's lock.
bool HookProgramFrees(const FreeEvents& events);

#if defined(_WIN32)
// Extends that to the modules that were loaded since. Cheap if there are none.
void HookNewModules();
#else
inline void HookNewModules() {}
#endif

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_PROGRAM_FREES_H_
