// A wait for a queue that the program did not ask for, before memory that it
// uses goes. It must not be what makes a correct program hang.

#ifndef CLGUARD_LAYER_SHUTDOWN_AWAIT_QUEUE_H_
#define CLGUARD_LAYER_SHUTDOWN_AWAIT_QUEUE_H_

#include "layer/timeline/queue.h"

namespace clguard::shutdown {

// Waits for the commands so far, unless they may be waiting for the program:
// behind a user event or a semaphore, or behind a callback or a first launch
// that wants a lock which this thread holds. Returns whether they are done.
bool AwaitQueue(timeline::Queue& queue, platform::Clock::time_point deadline =
                                            platform::Clock::time_point::max());

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_AWAIT_QUEUE_H_
