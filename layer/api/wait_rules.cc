#include "layer/api/wait_rules.h"

#include "layer/objects/command.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/arming.h"
#include "layer/shutdown/late_calls.h"

namespace clguard::api {
namespace {

using objects::HandleStatus;
using objects::Hold;
using objects::Kind;
using objects::QueueWork;
using objects::Record;

// With a command that is not flushed yet, such a driver does wait.
void MakeFinishWait(const QueueWork& work) {
  if (work.driver().finish_returns_early && work.Busy()) {
    const objects::TrackedEvent marker(
        EnqueueMarker(work.handle(), work.driver()));
  }
}

// Waits for a released queue's or event's work without its handle, which the
// driver may destroy at any moment. Returns false if that cannot be done.
bool AwaitWorkOf(const Record& released) {
  if (released.type() == objects::Type::kUserEvent) {
    return released.Has(objects::kDone) && released.payload() == CL_COMPLETE;
  }
  const objects::Ticket ticket = released.ticket();
  if (released.Has(objects::kDone) || IsDone(ticket)) return true;
  if (IsStalled(ticket)) return false;
  QueueWork& work = *WorkOf(ticket);
  const Hold queue = work.HoldQueue();
  if (queue && !work.Stalled()) {
    const std::uint64_t count = work.enqueued();
    MakeFinishWait(work);
    if (objects::own.clFinish(work.handle()) == CL_SUCCESS) {
      work.NoteFinished(count);
    }
  }
  platform::WaitUntil(platform::Clock::time_point::max(),
                      [&] { return IsDone(ticket) || !work.Closing(); });
  return IsDone(ticket);
}

enum class Asks : bool { kFlush, kWait };

// Finalizers run in any order, and often wait on what an earlier one released.
// Returns the status if the handle is not to reach the driver.
std::optional<cl_int> CheckWaitedFor(const char* call, const void* handle,
                                     Kind kind, Asks asks) {
  if (objects::IsLive(objects::Peek(handle), kind)) [[likely]] {
    return std::nullopt;
  }
  const auto [status, record] = objects::Judge(handle, kind);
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

cl_int FinishQueue(Call<cl_int, cl_command_queue> call, cl_command_queue queue,
                   QueueWork& work) {
  const std::uint64_t count = work.enqueued();
  MakeFinishWait(work);
  shutdown::StalledWait wait(call.name);
  if (work.Stalled()) wait.Add(work.TicketOf(count));
  const cl_int status = wait.End(call(queue));
  work.NoteAwaited(count);
  status == CL_SUCCESS ? work.NoteFinished(count) : objects::DoubtCommands();
  shutdown::AfterWait();
  return status;
}

}  // namespace

cl_int Flush::Run(Call<cl_int, cl_command_queue> call, cl_command_queue queue) {
  if (const auto status =
          CheckWaitedFor(call.name, queue, Kind::kQueue, Asks::kFlush)) {
    return *status;
  }
  QueueWork* const work = WorkOfQueue(objects::Known(queue));
  if (work == nullptr) return call(queue);
  if (work->driver().synchronous) return FinishQueue(call, queue, *work);
  const std::uint64_t count = work->enqueued();
  const cl_int status = call(queue);
  if (status == CL_SUCCESS) work->NoteFlushed(count);
  return status;
}

cl_int Finish::Run(Call<cl_int, cl_command_queue> call,
                   cl_command_queue queue) {
  if (const auto status =
          CheckWaitedFor(call.name, queue, Kind::kQueue, Asks::kWait)) {
    return *status;
  }
  QueueWork* const work = WorkOfQueue(objects::Known(queue));
  if (work != nullptr) return FinishQueue(call, queue, *work);
  objects::DoubtCommands();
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

  shutdown::StalledWait wait(call.name);
  for (cl_event handle : list) {
    Record* const event = objects::Known(handle);
    if (event == nullptr) continue;
    NoteAwaited(*event);
    if (IsStalled(*event)) wait.Add(*event);
  }
  const cl_int status = wait.End(call(count, events));
  if (status != CL_SUCCESS) {
    objects::DoubtCommands();
    return status;
  }
  for (cl_event handle : list) {
    Record* const event = objects::Known(handle);
    event != nullptr ? NoteComplete(*event) : objects::DoubtCommands();
  }
  shutdown::AfterWait();
  return status;
}

cl_int SetUserEventStatus::Run(Call<cl_int, cl_event, cl_int> call,
                               cl_event event, cl_int status) {
  // A callback that this sets off may release the event.
  const Hold hold(objects::Known(event));
  if (status < 0) objects::DoubtCommands();  // What waits for it never runs.
  const cl_int result = call(event, status);
  if (result == CL_SUCCESS && hold) NoteUserEventSet(*hold, status);
  return result;
}

cl_int SetQueueProperty::Run(
    Call<cl_int, cl_command_queue, Properties, cl_bool, Properties*> call,
    cl_command_queue queue, Properties properties, cl_bool enable,
    Properties* old) {
  const cl_int status = call(queue, properties, enable, old);
  QueueWork* const work = WorkOfQueue(objects::Known(queue));
  if (status == CL_SUCCESS && work != nullptr &&
      (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    work->SetInOrder(enable == CL_FALSE);
  }
  return status;
}

}  // namespace clguard::api
