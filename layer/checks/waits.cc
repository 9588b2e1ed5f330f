#include "layer/checks/waits.h"

#include <cstring>

#include "layer/checks/buffer_overrun.h"
#include "layer/checks/deadlock.h"
#include "layer/checks/missing_flush.h"
#include "layer/checks/side_table.h"

namespace clguard::checks {
namespace {

const timeline::Queue* FlushedBy(const Call& call) {
  const timeline::Queue* const queue =
      timeline::QueueOf(objects::Known(call.queue));
  if (queue != nullptr) NoteFlushing(*queue);
  return queue;
}

void Wait(Call& call, bool is_held) {
  {
    const DeadlockWatch watch(call, is_held);
    call.Go();
  }
  CheckRedZones(Waits::kYes);
}

}  // namespace

void Flush(Call& call) { FlushedBy(call); }

void Finish(Call& call) {
  const timeline::Queue* const queue = FlushedBy(call);
  if (queue == nullptr) return;
  Clock awaited;
  {
    const Guard guard(locks::checks);
    awaited = AwaitedBy(queue->Tail().lane());
  }
  CheckFlushes(call, awaited);
  Wait(call, queue->HeldBack());
}

void ReleaseQueue(Call& call) {
  const timeline::Queue* const queue = FlushedBy(call);
  if (queue != nullptr && objects::Known(call.queue)->Load().count == 1) {
    ProbeBeforeRelease(*queue);
  }
}

void WaitForEvents(Call& call) {
  bool is_held = false;
  absl::InlinedVector<std::pair<Point, Clock>, 2> awaited;
  {
    const Guard guard(locks::checks);
    for (cl_event event : call.waits) {
      if (const auto node = Recall<Node>(event)) {
        is_held |= node->is_held;
        if (node->mark.point)
          awaited.emplace_back(node->mark.point, node->clock);
      }
    }
  }
  for (const auto& [point, clock] : awaited) {
    NoteFlushing(*timeline::QueueOf(point));
  }
  for (const auto& [point, clock] : awaited) CheckFlushes(call, clock);
  if (call.waits.empty()) call.cause = "the list of events is empty";
  Wait(call, is_held);
}

void GetEventInfo(Call& call, cl_event event, cl_event_info name,
                  std::size_t size, void* value, std::size_t* size_out) {
  cl_int status = CL_QUEUED;
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS || value == nullptr ||
      size < sizeof status) {
    return;
  }
  std::shared_ptr<Node> node;
  std::uint32_t polls = 0;
  bool is_held = false;
  {
    const Guard guard(locks::checks);
    if ((node = Recall<Node>(event))) {
      // A program that goes on enqueueing is not waiting.
      if (std::exchange(node->polled_after, CommandsSoFar()) != CommandsSoFar())
        node->polls = 0;
      polls = ++node->polls;
      is_held = node->is_held;
      if (polls == 1) node->first_polled = platform::Clock::now();
    }
  }
  if (is_held) CheckHeldPoll(call, event, *node);
  // The driver is not asked then, so that the timeline learns no more than the
  // program does.
  if (node != nullptr && CheckPoll(call, *node, polls)) {
    std::memcpy(value, &status, sizeof status);
    if (size_out != nullptr) *size_out = sizeof status;
    return call.Answer(CL_SUCCESS);
  }
  if (!call.Go()) return;
  std::memcpy(&status, value, sizeof status);
  if (status == CL_COMPLETE) CheckRedZones(Waits::kNo);
}

}  // namespace clguard::checks
