#include "layer/shutdown/await_queue.h"

#include "layer/report/log.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {

bool AwaitQueue(objects::QueueWork& work) {
  using platform::Clock;
  const auto waits_for_program = [&] {
    return work.Stalled() || work.WaitsForOutside();
  };
  if (ThisThread().depth > 1 || waits_for_program()) return false;
  const std::uint64_t count = work.enqueued();
  const objects::Hold queue = work.HoldQueue();
  // A released queue has a marker already, whose callback notes its end.
  const objects::TrackedEvent marker(
      queue && !work.driver().synchronous
          ? EnqueueMarker(work.handle(), work.driver())
          : nullptr);
  if (work.WaitsForOthers()) report::IgnoringOom(FlushQueues);
  if (queue) work.Flush();

  // This polls, since a wait in the driver could not be given up.
  constexpr std::chrono::milliseconds kLongestCallback(250);
  Clock::time_point unhindered = Clock::now();
  platform::WaitUntil(Clock::time_point::max(), [&] {
    if (marker.get() == nullptr) {
      if (work.IsDone(count) || !work.Closing()) return true;
    } else if (const cl_int status = objects::EventStatus(marker.get());
               status <= CL_COMPLETE) {
      if (status == CL_COMPLETE) work.NoteFinished(count);
      return true;
    }
    if (Clock::now() - unhindered < kLongestCallback) {
      return waits_for_program();
    }
    unhindered = Clock::now();
    return platform::HoldsLoaderLock() ||
           AnyOtherThread([](const ThreadState& thread) {
             return thread.drivers_own && thread.depth != 0;
           });
  });
  return work.IsDone(count);
}

}  // namespace clguard::shutdown
