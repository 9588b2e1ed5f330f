#include "layer/timeline/events.h"

#include "layer/report/log.h"
#include "layer/timeline/late_hold.h"

namespace clguard::timeline {
namespace {

// The layer may have to name the event, or fail it, after its release.
struct Gate : Use {
  explicit Gate(Record& event) : user_event(&event) {}
  LateHold user_event;
};

void ObserveSettled(const Record& event) {
  Observe(event.point, event.Has(objects::kFailed) ? Evidence::kFailed
                                                   : Evidence::kSucceeded);
}

void AddGate(Record& event) {
  Point gate;
  report::IgnoringOom(
      [&] { gate = SubmitGate(std::make_shared<Gate>(event)); });
  if (Point none; !event.point.compare_exchange_strong(none, gate)) {
    return Withdraw(gate);
  }
  // NoteStatus marks the event and then reads the point.
  if (IsSettled(event)) ObserveSettled(event);
}

}  // namespace

Point Await(Record& event) {
  if (IsUnsetUserEvent(event) && !event.point.load()) AddGate(event);
  const Point point = event.point;
  if (Queue* queue = QueueOf(point)) queue->last_awaited.Raise(point.number());
  return IsSettled(event) ? Point() : point;
}

void NoteStatus(Record* event, cl_int status) {
  if (status > CL_RUNNING) return;
  const bool is_user = event && event->type() == objects::Type::kUserEvent;
  const Point point = event != nullptr ? event->point.load() : Point();
  Queue* const queue = QueueOf(point);
  if (event != nullptr && status <= CL_COMPLETE) {
    event->Mark(status == CL_COMPLETE ? objects::kComplete : objects::kFailed);
    if (queue != nullptr && !InCallback::Now())
      queue->last_awaited.Raise(point.number());
    ObserveSettled(*event);
  }
  if (is_user || (queue != nullptr && status == CL_COMPLETE)) return;
  if (queue != nullptr && status == CL_RUNNING && !queue->WaitsForOthers()) {
    Observe(queue->At(point.number() - 1), Evidence::kMayHaveEnded);
  } else {
    AllMayHaveEnded();
  }
}

std::vector<Hold> UserEventsOf(const std::vector<std::shared_ptr<Use>>& gates) {
  std::vector<Hold> events;
  for (const auto& gate : gates) {
    Hold event(static_cast<Gate&>(*gate).user_event.get());
    if (event && IsUnsetUserEvent(*event)) events.push_back(std::move(event));
  }
  return events;
}

}  // namespace clguard::timeline
