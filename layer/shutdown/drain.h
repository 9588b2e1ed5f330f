// Waits until the drivers have nothing left to do. The caller has made the
// gate hold other threads back.

#ifndef CLGUARD_LAYER_SHUTDOWN_DRAIN_H_
#define CLGUARD_LAYER_SHUTDOWN_DRAIN_H_

#include <cstdint>

#include "layer/platform/threads.h"

namespace clguard::shutdown {

// How long to wait for a callback that a driver need not send: that of a failed
// command, or the destructor of an object that something else may still keep.
inline constexpr std::chrono::milliseconds kPatience(100);

enum class Stage : std::uint8_t {
  // Flushes, and waits for callbacks. Leaves alone what a user event gates.
  kProgramAlive,
  // Does neither, and waits for gated threads too.
  kProgramGone,
};

// Returns false if the deadline came first. The waiting happens on a thread of
// its own, which may then still be inside a driver.
bool Drain(Stage stage, platform::Clock::time_point deadline);

// How many commands are not known to be finished.
std::uint64_t UnfinishedCommands();

// Whether a command would start only if its queue were flushed.
bool HasUnflushedWork();

// On the exiting thread: whether an unfinished command would touch host memory
// that is gone.
bool TouchesDeadMemory();

// Whether failing the user events could let a transfer run. Some drivers cancel
// only the commands that name the event.
bool GatesUnrelatedTransfer();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_DRAIN_H_
