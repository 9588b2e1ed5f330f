// What it takes to tell the drivers' threads from the program's.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_WINDOWS_DRIVER_THREADS_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_WINDOWS_DRIVER_THREADS_H_

#include <windows.h>

#include <atomic>
#include <vector>

#include "layer/platform/exit/exit_hooks.h"

namespace clguard::platform {

// Call once, with an address in each driver.
void WatchDriverThreads(const std::vector<Address>& drivers,
                        MayPatch may_patch);

// From the call of ExitProcess on.
inline constinit std::atomic<bool> threads_will_die = false;

// 0 if it cannot be told.
Address StartAddressOf(HANDLE thread);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_WINDOWS_DRIVER_THREADS_H_
