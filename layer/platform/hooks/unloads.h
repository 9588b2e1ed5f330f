// Tells the layer that the program is unloading a library.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_UNLOADS_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_UNLOADS_H_

#include "absl/functional/function_ref.h"
#include "layer/platform/os/modules.h"

namespace clguard::platform {

struct UnloadEvents {
  // dlclose or FreeLibrary was called, and the OS loader's lock is not taken
  // yet. `may_go(base)` tells whether the call could unload that module.
  void (*closing)(absl::FunctionRef<bool(Address base)> may_go);
  // The module's destructors have run, and it is unmapped next. The OS loader's
  // lock is held.
  void (*finalised)(Address base);
};

// Call once, at start-up. Patches nothing yet.
void ListenForUnloads(const UnloadEvents& events);

// Patches what it takes to hear of this module's unloading, without the OS
// loader's lock. Returns whether `finalised` will come.
bool WatchForUnload(const Module& module);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_UNLOADS_H_
