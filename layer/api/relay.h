// A quirk for Oclgrind. Each of its calls uses a thread_local vector, which
// exit() destroys before any of the program's destructors run. So the exiting
// thread's calls run on another thread, and callbacks are relayed back.

#ifndef CLGUARD_LAYER_API_RELAY_H_
#define CLGUARD_LAYER_API_RELAY_H_

#include "absl/functional/function_ref.h"

namespace clguard::api {

// Puts the relay in front of the table that leads to the drivers.
void InstallRelay();

// Runs `work` on the exiting thread if this is the relay's, and else here.
void RunOnCallersThread(absl::FunctionRef<void()> work);

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_RELAY_H_
