#include "layer/shutdown/await_queue.h"

#include "layer/report/log.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {

bool AwaitQueue(timeline::Queue& queue, platform::Clock::time_point deadline) {
  using platform::Clock;
  // After a failure, some drivers leave a command for ever.
  const auto waits_for_program = [&] {
    return queue.HeldBack() || queue.WaitsForOutside() || queue.Broken();
  };
  if (ThisThread().depth > 1 || !objects::MayAct() || waits_for_program())
    return false;
  const timeline::Point last = queue.Tail();
  const objects::Hold open = queue.HoldOpen();
  // A released queue has a marker already, whose callback notes its end.
  timeline::Queue::Marker marker;
  if (open && !queue.driver().synchronous) marker = queue.Mark();
  if (queue.WaitsForOthers()) report::IgnoringOom(FlushQueues);
  if (open) queue.Flush();

  // This polls, since a wait in the driver could not be given up.
  constexpr std::chrono::milliseconds kLongestCallback(250);
  Clock::time_point unhindered = Clock::now();
  platform::WaitUntil(deadline, [&] {
    if (marker.event == nullptr) {
      if (timeline::HasEndedUpTo(last) || !queue.Closing()) return true;
    } else if (const cl_int status = objects::EventStatus(marker.event.get());
               status <= CL_COMPLETE) {
      Observe(marker.point, timeline::EvidenceOf(status));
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
  return timeline::HasEndedUpTo(last);
}

}  // namespace clguard::shutdown
