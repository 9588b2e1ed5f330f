// Hears of the program's frees, from the first command that needs its memory.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_PROGRAM_FREES_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_PROGRAM_FREES_H_

#include <functional>
#include <optional>
#include <string>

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
  // That cannot be put off, as the program may map the address again.
  void (*unmapping)(const char* name, HeapBlock pages);
};

// kThorough reads more code, and looks for new modules at every WatchFrees.
enum class Watch : bool { kLight, kThorough };

// Changes nothing yet. Takes the OS loader's lock, so it is for start-up.
void PrepareToWatchFrees(const FreeEvents& events, Watch watch);

// Redirects the modules' calls, if that has been prepared. Cheap after the
// first time.
void WatchFrees();
// Extends that, if it has begun, to the modules that were loaded since.
void WatchFreesOfNewModules();

// A module of the program's that could have freed a block unheard, if any.
std::optional<std::string> UnwatchedFreer();

// Gives a test that is false of an address in a module, in a file's mapping or
// in none.
std::function<bool(Address)> FindHeap();

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_PROGRAM_FREES_H_
