// Holds back everything that a driver's modules would run at exit: the
// handlers that they have registered, those that they register later, and
// their ELF destructors. Nothing is pinned: a module that is unloaded before
// exit runs all of those then, as it would have.
//
// The handlers and the stubs block on no lock, since a forked child and a
// signal handler must be able to run them.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_LINUX_DEFERRAL_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_LINUX_DEFERRAL_H_

#include <span>

#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/exit/linux/driver_modules.h"
#include "layer/platform/exit/linux/exit_list.h"

namespace clguard::platform {

// Call once, at start-up, with a list that has passed its self-check.
void PrepareDeferral(ExitList& list);

DriverModules DeferredModules();

struct Deferral {
  const char* fault = nullptr;  // Then none of the modules was touched.
  bool some_still_loading = false;
  bool has_client = false;  // One of them imports a call that makes a context.
};
// Defers those that are not deferred yet.
Deferral DeferModules(const DriverModules& modules);

// Runs only the exit handlers of the modules that contain these addresses.
void RunDeferredHandlers(std::span<const Address> modules);

// Runs the exit handlers, newest first, and then the ELF destructors in the
// order in which the loader asked for them.
void RunDeferred(HeldHandlers which);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_LINUX_DEFERRAL_H_
