// Waits until the drivers have nothing left to do. The caller has made the
// gate hold other threads back.

#ifndef CLGUARD_LAYER_SHUTDOWN_DRAIN_H_
#define CLGUARD_LAYER_SHUTDOWN_DRAIN_H_

#include <algorithm>
#include <cstdint>
#include <functional>

#include "layer/objects/callbacks.h"
#include "layer/objects/queue_work.h"
#include "layer/platform/os/threads.h"

namespace clguard::shutdown {

// How long to wait for a callback that a driver need not send: that of a failed
// command, or the destructor of an object that something else may still keep.
inline constexpr std::chrono::milliseconds kPatience(100);

enum class Stage : std::uint8_t {
  // Flushes, and waits for callbacks. Leaves alone what a user event stalls.
  kProgramAlive,
  // Does neither, and waits for stalled threads too.
  kProgramGone,
};

enum class Drained : std::uint8_t { kQuiet, kTimedOut, kCallbackExited };
Drained Drain(Stage stage, platform::Clock::time_point deadline);

// Runs `work` on a thread of its own. Returns false if that could not start, or
// is still at it at the deadline or when `give_up` says so.
bool RunInDriver(platform::Clock::time_point deadline,
                 std::function<void()> work,
                 const std::function<bool()>& give_up = {});
// Whether such a thread has been left behind.
bool LayerIsInDriver();

void FlushQueues();
bool NeedsFlushToFinish(const objects::QueueWork& work);

// Whether a callback will come with no help from the program, as far as can be
// told without asking the driver.
enum class Due : std::uint8_t { kNo, kPerhaps, kYes };
Due WhenDueUnasked(const objects::PendingCallback& callback);

template <class Predicate>
bool AnyQueue(Predicate predicate) {
  return std::ranges::any_of(objects::AllQueues(),
                             [&](auto* work) { return predicate(*work); });
}

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_DRAIN_H_
