#include "layer/api/wait_rules.h"

#include "layer/objects/command.h"
#include "layer/shutdown/sequence.h"
#include "layer/shutdown/user_events.h"

namespace clguard::api {

using objects::Hold;
using objects::QueueWork;
using objects::Record;

cl_int Flush::Run(Call<cl_int, cl_command_queue> call, cl_command_queue queue) {
  Record* const record = objects::Known(queue);
  if (record == nullptr) return call(queue);
  if (DriverOf(*record).synchronous) return Finish::Run(call, queue);
  const Hold hold(record);
  QueueWork& work = WorkOf(*record);
  const std::uint64_t count = work.enqueued();
  const cl_int status = call(queue);
  if (status == CL_SUCCESS && hold) work.NoteFlushed(count);
  return status;
}

cl_int Finish::Run(Call<cl_int, cl_command_queue> call,
                   cl_command_queue queue) {
  Record* const record = objects::Known(queue);
  if (record == nullptr) return call(queue);
  // Another thread may release the queue meanwhile.
  const Hold hold(record);
  const auto work = WorkOf(*record).shared_from_this();
  const std::uint64_t count = work->enqueued();
  // With a command that is not flushed yet, such a driver does wait.
  if (work->driver().finish_returns_early && work->Busy() && hold &&
      !objects::options.observing()) {
    const objects::TrackedEvent marker(EnqueueMarker(queue, work->driver()));
  }
  const shutdown::GatedWait wait(call.name, work->GatesBefore(count));
  const cl_int status = call(queue);
  work->NoteAwaited(count);
  if (status == CL_SUCCESS) work->NoteFinished(count);
  shutdown::AfterWait();
  return status;
}

cl_int WaitForEvents::Run(Call<cl_int, cl_uint, const cl_event*> call,
                          cl_uint count, const cl_event* events) {
  const std::span list = ArrayAt<1>(count, events);
  const shutdown::GatedWait wait(call.name, objects::GatesOf(list));
  const cl_int status = call(count, events);
  if (status != CL_SUCCESS) return status;
  for (cl_event event : list) {
    const Record* const record = objects::Known(event);
    if (QueueWork* work = record ? WorkOfEvent(*record) : nullptr) {
      work->NoteFlushed(record->payload());
      work->NoteComplete(record->payload());
    }
  }
  shutdown::AfterWait();
  return status;
}

cl_int SetUserEventStatus::Run(Call<cl_int, cl_event, cl_int> call,
                               cl_event event, cl_int status) {
  // A callback that this sets off may release the event.
  const Hold hold(objects::Known(event));
  const cl_int result = call(event, status);
  if (result == CL_SUCCESS && hold) objects::Settle(*hold);
  return result;
}

cl_int SetQueueProperty::Run(
    Call<cl_int, cl_command_queue, Properties, cl_bool, Properties*> call,
    cl_command_queue queue, Properties properties, cl_bool enable,
    Properties* old) {
  const cl_int status = call(queue, properties, enable, old);
  const Record* const record = objects::Known(queue);
  if (status == CL_SUCCESS && record != nullptr &&
      (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    WorkOf(*record).SetInOrder(enable == CL_FALSE);
  }
  return status;
}

}  // namespace clguard::api
