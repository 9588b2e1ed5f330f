// What the process's other threads are doing, as seen from outside. For exit
// only: on Linux each of these reads /proc.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_OTHER_THREADS_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_OTHER_THREADS_H_

#include <vector>

#include "layer/platform/os/threads.h"

namespace clguard::platform {

// All but this one and the layer's own. One with the id 0 stands for any that
// could not be listed.
std::vector<ThreadId> OtherThreads();

// Whether the thread is waiting for something, as opposed to running or being
// ready to run. True if that cannot be told.
bool IsAsleep(ThreadId thread);

// False only if the thread is certain to belong to a driver or to the system.
bool MayRunProgram(ThreadId thread);

// These two are false if it cannot be told.
bool IsJoining(ThreadId thread, ThreadId other);
bool IsBlockedInExit(ThreadId thread);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_OTHER_THREADS_H_
