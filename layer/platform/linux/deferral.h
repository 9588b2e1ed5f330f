// Holds back everything that a driver's modules would run at exit: the
// handlers that they have registered, those that they register later, and
// their ELF destructors.

#ifndef CLGUARD_LAYER_PLATFORM_LINUX_DEFERRAL_H_
#define CLGUARD_LAYER_PLATFORM_LINUX_DEFERRAL_H_

#include <span>

#include "layer/platform/linux/exit_list.h"
#include "layer/platform/modules.h"

namespace clguard::platform {

// Defers those driver modules of `roots` that are not deferred yet: all of
// them, or none, in which case it returns why.
const char* DeferModules(ExitList& list, std::span<const Address> roots);

// Runs only the exit handlers of the modules that contain these addresses.
void RunDeferredHandlers(ExitList& list, std::span<const Address> modules);

// Runs the exit handlers, newest first, and then the ELF destructors in the
// order in which the loader asked for them.
void RunDeferred(ExitList& list);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_LINUX_DEFERRAL_H_
