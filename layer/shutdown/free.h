// Releases every object that the layer still has, children first.

#ifndef CLGUARD_LAYER_SHUTDOWN_FREE_H_
#define CLGUARD_LAYER_SHUTDOWN_FREE_H_

#include <cstdint>

#include "layer/platform/os/threads.h"

namespace clguard::shutdown {

struct alignas(8) Freed {
  std::uint32_t count = 0;
  bool all = false;
};

// Objects that are shared with a graphics API, whose window may be gone. And
// mapped ones that cannot be unmapped on the queue that mapped them: Clover
// crashes at their end once that queue is gone.
enum class Risky : bool { kLeave, kFree };

// Requires that the drivers are idle and that no other thread is in a call.
// What is left at the deadline stays with the driver.
Freed FreeEverything(platform::Clock::time_point deadline, Risky risky);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_FREE_H_
