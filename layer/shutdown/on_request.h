// Waiting for the drivers before exit: for the C API, a loader that is going,
// and a plugin that is being unloaded.

#ifndef CLGUARD_LAYER_SHUTDOWN_ON_REQUEST_H_
#define CLGUARD_LAYER_SHUTDOWN_ON_REQUEST_H_

#include "absl/functional/function_ref.h"
#include "layer/timeline/callbacks.h"

namespace clguard::shutdown {

// Both return null, or a sentence that says what was left.
const char* DrainNow();
const char* ShutDownNow();

// The loader is about to take its chain of layers apart.
void OnLoaderGone();

bool MayWaitAtUnload();
// Flushes and waits, within the budget, until none of the `wanted` callbacks is
// due or running. Skips those that a user event holds back.
void WaitAtUnload(
    absl::FunctionRef<bool(const timeline::PendingCallback&)> wanted,
    absl::FunctionRef<bool()> any_running);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_ON_REQUEST_H_
