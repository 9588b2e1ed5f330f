// Waits until the drivers have nothing left to do but what a user event holds
// back. The caller has made the gate hold other threads back.

#ifndef CLGUARD_LAYER_SHUTDOWN_DRAIN_H_
#define CLGUARD_LAYER_SHUTDOWN_DRAIN_H_

#include <cstdint>
#include <functional>

#include "layer/platform/os/threads.h"
#include "layer/timeline/callbacks.h"
#include "layer/timeline/events.h"

namespace clguard::shutdown {

// How long to wait for a callback that a driver need not send: that of a failed
// command, or the destructor of an object that something else may still keep.
inline constexpr std::chrono::milliseconds kPatience(100);

enum class Stage : std::uint8_t {
  kProgramAlive,  // Flushes, and waits for callbacks.
  kProgramGone,   // Does neither.
};

enum class Drained : std::uint8_t { kQuiet, kTimedOut, kCallbackExited };
Drained Drain(Stage stage, platform::Clock::time_point deadline);

// Hears of each drain that ends quiet while the program is alive.
inline constinit platform::Relaxed<void (*)(
    platform::Clock::time_point deadline)>
    after_drain;

// Runs `work` on a thread of its own. Returns false if that could not start, or
// is still at it at the deadline or when `give_up` says so.
bool RunInDriver(platform::Clock::time_point deadline,
                 std::function<void()> work,
                 const std::function<bool()>& give_up = {});
// Whether such a thread has been left behind.
bool LayerIsInDriver();

void FlushQueues();
bool NeedsFlushToFinish(const timeline::Queue& queue);

// Whether a callback will come with no help from the program, as far as can be
// told without asking the driver.
enum class Due : std::uint8_t { kNo, kPerhaps, kYes };
Due WhenDueUnasked(const timeline::PendingCallback& callback);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_DRAIN_H_
