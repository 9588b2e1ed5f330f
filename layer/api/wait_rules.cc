#include "layer/api/wait_rules.h"

#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/arming.h"
#include "layer/shutdown/late_calls.h"
#include "layer/timeline/events.h"

namespace clguard::api {
namespace {

using objects::Hold;
using objects::Kind;
using objects::Record;
using timeline::Evidence;
using timeline::Point;

// With a command that is not flushed yet, such a driver does wait.
void MakeFinishWait(const timeline::Queue& queue) {
  if (queue.driver().finish_returns_early && queue.Busy()) {
    timeline::OwnEvent(EnqueueMarker(queue.handle(), queue.driver()));
  }
}

// Waits for a released queue's or event's work without its handle, which the
// driver may destroy at any moment. Returns false if that cannot be done.
bool AwaitWorkOf(const Record& released) {
  if (released.Has(objects::kFailed)) return false;
  if (released.Has(objects::kComplete)) return true;
  if (released.type() == objects::Type::kUserEvent) return false;
  const Point point = released.point;
  const bool is_queue = released.type() == objects::Type::kQueue;
  const auto has_ended = is_queue ? timeline::HasEndedUpTo : timeline::HasEnded;
  if (has_ended(point)) return true;
  timeline::Queue& queue = *timeline::QueueOf(point);
  if (is_queue ? queue.HeldBack() : timeline::IsHeldBack(point)) return false;
  if (const Hold open = queue.HoldOpen(); open && !queue.HeldBack()) {
    const Point last = queue.Tail();
    MakeFinishWait(queue);
    if (objects::own.clFinish(queue.handle()) == CL_SUCCESS) {
      queue.NoteFinished(last);
    }
  }
  platform::WaitUntil(platform::Clock::time_point::max(), [&] {
    return has_ended(point) || queue.HeldBack() || !queue.Closing();
  });
  return has_ended(point);
}

enum class Asks : bool { kFlush, kWait };

// Finalizers run in any order, and often wait on what an earlier one released.
// Returns the status if the handle is not to reach the driver.
std::optional<cl_int> CheckWaitedFor(const char* call, const void* handle,
                                     Kind kind, Asks asks) {
  if (objects::IsLive(objects::Peek(handle), kind)) [[likely]] {
    return std::nullopt;
  }
  const auto [status, record] = Judge(handle, kind);
  const bool released = status == HandleStatus::kDead ||
                        (status == HandleStatus::kKept &&
                         record->Load().life != objects::Life::kHeld);
  if (released && record->Load().kind == kind &&
      CurrentSettings().mode == Mode::kProtect &&
      (asks == Asks::kFlush || AwaitWorkOf(*record))) {
    Blame(report::FindingKind::kUseAfterRelease, call, *record, kind,
          "was already released",
          asks == Asks::kFlush ? "returned success, as the release flushed it"
                               : "returned success, as its work is done");
    return CL_SUCCESS;
  }
  const cl_int error = CheckSlowly(call, handle, kind);
  return error != CL_SUCCESS ? std::optional(error) : std::nullopt;
}

cl_int FinishQueue(Call<cl_int, cl_command_queue> call, cl_command_queue handle,
                   timeline::Queue& queue) {
  const Point last = queue.Tail();
  MakeFinishWait(queue);
  // Some drivers also wait for what other threads enqueue meanwhile.
  shutdown::Waiting wait(call.name, queue.At(Point::kLastNumber));
  const cl_int status = wait.End(call(handle));
  queue.last_awaited.Raise(last.number());
  status == CL_SUCCESS ? queue.NoteFinished(last) : timeline::AllMayHaveEnded();
  shutdown::AfterWait();
  return status;
}

// A point that is held back for as long as any of the events is.
Point SubmitWaitFor(std::span<const cl_event> events) {
  timeline::Links links;
  report::IgnoringOom([&] {
    for (cl_event handle : events) {
      Record* const event = objects::Known(handle);
      const Point point = event != nullptr ? timeline::Await(*event) : Point();
      if (timeline::IsHeldBack(point)) links.after.push_back(point);
    }
  });
  return links.after.empty() ? Point() : SubmitWait(links);
}

}  // namespace

cl_int Flush::Run(Call<cl_int, cl_command_queue> call, cl_command_queue queue) {
  if (const auto status =
          CheckWaitedFor(call.name, queue, Kind::kQueue, Asks::kFlush)) {
    return *status;
  }
  timeline::Queue* const lane = timeline::QueueOf(objects::Known(queue));
  if (lane == nullptr) return call(queue);
  if (lane->driver().synchronous) return FinishQueue(call, queue, *lane);
  const std::uint64_t count = lane->submitted();
  const cl_int status = call(queue);
  if (status == CL_SUCCESS) lane->NoteFlushed(count);
  return status;
}

cl_int Finish::Run(Call<cl_int, cl_command_queue> call,
                   cl_command_queue queue) {
  if (const auto status =
          CheckWaitedFor(call.name, queue, Kind::kQueue, Asks::kWait)) {
    return *status;
  }
  timeline::Queue* const lane = timeline::QueueOf(objects::Known(queue));
  if (lane != nullptr) return FinishQueue(call, queue, *lane);
  timeline::AllMayHaveEnded();
  return call(queue);
}

cl_int WaitForEvents::Run(Call<cl_int, cl_uint, const cl_event*> call,
                          cl_uint count, const cl_event* events) {
  std::span list = ArrayAt<1>(count, events);
  std::vector<cl_event> rest;  // Once one has been answered for.
  bool filtered = false;
  for (const cl_event& event : list) {
    const auto status =
        CheckWaitedFor(call.name, event, Kind::kEvent, Asks::kWait);
    if (status.value_or(CL_SUCCESS) != CL_SUCCESS) return *status;
    if (status && !std::exchange(filtered, true)) {
      if (!report::IgnoringOom([&] { rest.reserve(count); })) {
        return CL_OUT_OF_HOST_MEMORY;
      }
      rest.assign(events, &event);
    }
    if (!status && filtered) rest.push_back(event);
  }
  if (filtered) {
    if (rest.empty()) return CL_SUCCESS;
    list = rest;
    count = static_cast<cl_uint>(rest.size());
    events = rest.data();
  }

  const Point blocker = SubmitWaitFor(list);
  const cl_int status =
      shutdown::Waiting(call.name, blocker).End(call(count, events));
  timeline::Withdraw(blocker);
  // Of several, it does not say which has failed.
  if (status != CL_SUCCESS &&
      (status != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST || count != 1)) {
    timeline::AllMayHaveEnded();
    return status;
  }
  for (cl_event handle : list) {
    timeline::NoteStatus(objects::Known(handle), status);
  }
  shutdown::AfterWait();
  return status;
}

cl_int SetUserEventStatus::Run(Call<cl_int, cl_event, cl_int> call,
                               cl_event event, cl_int status) {
  // A callback that this sets off may release the event.
  const Hold hold(objects::Known(event));
  const bool counts =
      hold && timeline::IsUnsetUserEvent(*hold) && status <= CL_COMPLETE;
  if (status < 0) timeline::AllMayHaveEnded();  // What waits for it never runs.
  // First, since some drivers tell a callback that it is complete regardless.
  if (counts && status < 0) hold->Mark(objects::kFailed);
  const cl_int result = call(event, status);
  if (counts && result == CL_SUCCESS) {
    timeline::NoteStatus(hold.get(), status);
  } else if (counts) {
    hold->Clear(objects::kFailed);
  }
  return result;
}

cl_int SetQueueProperty::Run(
    Call<cl_int, cl_command_queue, Properties, cl_bool, Properties*> call,
    cl_command_queue queue, Properties properties, cl_bool enable,
    Properties* old) {
  const cl_int status = call(queue, properties, enable, old);
  timeline::Queue* const lane = timeline::QueueOf(objects::Known(queue));
  if (status == CL_SUCCESS && lane != nullptr &&
      (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    // The change waits for earlier commands.
    if (lane->in_order() != (enable == CL_FALSE)) {
      Observe(lane->Tail(), Evidence::kFinished);
    }
    lane->SetInOrder(enable == CL_FALSE);
  }
  return status;
}

}  // namespace clguard::api
