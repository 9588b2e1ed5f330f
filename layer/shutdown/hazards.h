// What makes it unsafe to finish the work that is left at exit. None of this
// asks a driver anything: on some, a question starts the work.

#ifndef CLGUARD_LAYER_SHUTDOWN_HAZARDS_H_
#define CLGUARD_LAYER_SHUTDOWN_HAZARDS_H_

#include <cstdint>

#include "layer/objects/queue_work.h"
#include "layer/platform/os/threads.h"

namespace clguard::shutdown {

// Whether a driver with that trait has a queue, or one in that state.
bool AnyQueueOf(bool objects::Traits::*trait,
                bool (objects::QueueWork::*state)() const = nullptr);

// How many commands are not known to be finished.
std::uint64_t UnfinishedCommands();

// Whether a command would start only if its queue were flushed. Those that
// matter are kernels, reads, and whatever uses host memory.
enum class Commands : bool { kAny, kThatMatter };
bool HasUnflushed(Commands commands);

// On the exiting thread: whether an unfinished command would touch host memory
// that is gone.
bool TouchesDeadMemory();

// On the exiting thread, before it runs any handler: marks the callbacks whose
// data lies in a stack frame that has returned.
void DropCallbacksIntoReturnedFrames();

// Whether failing the user events could let a transfer run. Some drivers cancel
// only the commands that name the event.
bool StallsUnrelatedTransfer();

// With the gate closed: whether a thread or a command that matters may still be
// at work inside a driver. Gives threads until the deadline to leave.
bool DriverMayBeRunning(platform::Clock::time_point deadline);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_HAZARDS_H_
