// The shutdown sequence: drain, outlive, free, the drivers' destructors,
// absorb.

#ifndef CLGUARD_LAYER_SHUTDOWN_SEQUENCE_H_
#define CLGUARD_LAYER_SHUTDOWN_SEQUENCE_H_

#include <cstdint>

#include "layer/platform/modules.h"

namespace clguard::shutdown {

// Call each time a loader starts the layer, once the drivers are known.
// `loader` is an address in it.
void Arm(platform::Address loader);

// The loader is about to take its chain of layers apart.
void OnLoaderGone();

// A driver may have loaded libraries or registered exit handlers.
void AfterHeavyCall();
// A driver may do so at any time from now, on a thread of its own.
void AfterFirstLaunch();
// The program has waited for some work.
void AfterWait();

// For the C API. Both return null, or a sentence that says what was left.
const char* DrainNow();
const char* ShutDownNow();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_SEQUENCE_H_
