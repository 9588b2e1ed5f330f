// Puts the exit hooks in place, and keeps them ahead of what drivers and the
// program add while it runs.

#ifndef CLGUARD_LAYER_SHUTDOWN_ARMING_H_
#define CLGUARD_LAYER_SHUTDOWN_ARMING_H_

#include "layer/platform/os/modules.h"

namespace clguard::shutdown {

// Call each time a loader starts the layer, once the drivers are known.
// `loader` is an address in it.
void Arm(platform::Address loader);

// A driver may have loaded libraries or registered exit handlers.
void AfterHeavyCall();
// The same, after a call that makes a context.
void AfterNewContext();
// A driver may do so at any time from now, on a thread of its own.
void AfterFirstLaunch();
// The program has waited for some work.
void AfterWait();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_ARMING_H_
