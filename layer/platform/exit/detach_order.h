// On Windows a DLL's destructors run after the program has ended, when the OS
// detaches it. That goes newest first, so a driver would be gone before a
// library that uses it. This makes the drivers outlive the program's DLLs.
//
// Their threads do not: the OS has killed those by then. Detaching the DLLs
// sooner is no cure, since a lock whose owner was killed is forgiven only once
// the real shutdown has begun.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_DETACH_ORDER_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_DETACH_ORDER_H_

#include <optional>
#include <span>

#include "layer/platform/os/modules.h"
#include "layer/platform/os/threads.h"

namespace clguard::platform {

enum class HoldDrivers : bool { kNo, kYes };

// Runs after the last destructor of the program's DLLs. Returns a new status
// for the process, if it is to have one.
using LibrariesEnded = std::optional<int> (*)();

#if defined(_WIN32)
// Call once, just before the other threads are killed, with an address in each
// driver. Returns false, and changes nothing, if the program has no DLL.
bool AwaitLibraries(std::span<const Address> drivers, HoldDrivers hold,
                    LibrariesEnded ended);

// A thread that is killed at work may leave its driver locked, and a later call
// would hang. So this waits until all the drivers' threads are waiting too.
void AwaitIdleDrivers(Clock::time_point deadline);

// Whether a driver can be counted on while the program's DLLs are detached.
bool DriversOutliveLibraries();

// Whether the OS has come to detach the driver at that address, so that with no
// layer it would be gone.
bool IsPastItsTurn(Address driver);
#else
inline bool AwaitLibraries(std::span<const Address> /*drivers*/,
                           HoldDrivers /*hold*/, LibrariesEnded /*ended*/) {
  return false;
}
inline void AwaitIdleDrivers(Clock::time_point /*deadline*/) {}
#endif

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_DETACH_ORDER_H_
