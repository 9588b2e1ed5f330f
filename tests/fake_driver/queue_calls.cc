// Queues, events, markers and semaphores.

#include "tests/fake_driver/extensions.h"
#include "tests/fake_driver/scheduler.h"

namespace fakecl {
namespace {

cl_command_queue CreateQueue(Call&, cl_context context, cl_device_id device,
                             cl_command_queue_properties properties) {
  Require(
      std::count(context->devices.begin(), context->devices.end(), device) != 0,
      CL_INVALID_DEVICE);
  const bool is_default = (properties & CL_QUEUE_ON_DEVICE_DEFAULT) != 0;
  if (is_default && context->default_queue.Alive()) {
    ++context->default_queue.object->references;
    return static_cast<cl_command_queue>(context->default_queue.object);
  }
  auto* queue = Make<_cl_command_queue>("queue", context);
  AddParent(queue, device);
  queue->device = device;
  queue->properties = properties;
  if (is_default) context->default_queue = LinkTo(queue, false);
  MaybeLeakThread();
  return queue;
}

cl_command_queue CreateQueueFromList(Call& call, cl_context context,
                                     cl_device_id device,
                                     const cl_queue_properties* list) {
  cl_command_queue_properties properties = 0;
  for (; list != nullptr && *list != 0; list += 2) {
    if (*list == CL_QUEUE_PROPERTIES) properties = list[1];
  }
  return CreateQueue(call, context, device, properties);
}

void SetDefaultQueue(Call&, cl_context context, cl_device_id,
                     cl_command_queue queue) {
  Require(queue != nullptr && (queue->properties & CL_QUEUE_ON_DEVICE) != 0,
          CL_INVALID_COMMAND_QUEUE);
  context->default_queue = LinkTo(queue, false);
}

void SetQueueProperty(Call&, cl_command_queue queue,
                      cl_command_queue_properties properties, cl_bool enable,
                      cl_command_queue_properties* old) {
  if (old != nullptr) *old = queue->properties;
  queue->properties =
      (queue->properties & ~properties) | (enable ? properties : 0);
}

void ReleaseQueue(Call& call, cl_command_queue queue) {
  if (Has(Quirk::kReleaseWaits) && queue->references == 1)
    AwaitQueue(call, queue);
  if (!Has(Bug::kReleaseDoesNotFlush)) Flush(queue);
  DropReference(queue);
}

void GetQueueInfo(Call& call, cl_command_queue queue, cl_uint name) {
  const Link& default_queue = queue->context->default_queue;
  switch (name) {
    case CL_QUEUE_DEVICE:
      return call.Answer<cl_device_id>(queue->device);
    case CL_QUEUE_PROPERTIES:
      return call.Answer<cl_bitfield>(queue->properties);
    case CL_QUEUE_DEVICE_DEFAULT:
      return call.Answer<Object*>(default_queue.Alive() ? default_queue.object
                                                        : nullptr);
    default:
      return GetBasicInfo<CL_QUEUE_REFERENCE_COUNT, CL_QUEUE_CONTEXT>(
          call, queue, name);
  }
}

void FlushQueue(Call&, cl_command_queue queue) {
  Require((queue->properties & CL_QUEUE_ON_DEVICE) == 0,
          CL_INVALID_COMMAND_QUEUE);
  Flush(queue);
}

void Finish(Call& call, cl_command_queue queue) {
  const bool early = Has(Quirk::kEarlyFinish) && !Flush(queue);
  FlushQueue(call, queue);
  if (early || queue->commands.empty()) return;
  if (Has(Quirk::kFailsAhead)) return AwaitQueue(call, queue);
  Submit(call, CL_COMMAND_MARKER, {}, CL_TRUE);
}

void WaitForEvents(Call& call) {
  const std::vector<cl_event>& events = call.wait_list;
  for (cl_event event : events) {
    if (event->queue != nullptr) Flush(event->queue);
  }
  WaitUntil(call, [&] {
    return std::all_of(events.begin(), events.end(), [](cl_event event) {
      return event->status <= CL_COMPLETE;
    });
  });
  for (cl_event event : events) {
    Require(event->status == CL_COMPLETE,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  }
}

cl_event CreateUserEvent(Call&, cl_context context) {
  return Make<_cl_event>("user-event", context);
}

// The other API's fence has always been passed already.
template <cl_command_type kType>
cl_event CreateSyncEvent(Call&, cl_context context) {
  auto* event = Make<_cl_event>("event", context);
  event->command_type = kType;
  event->status = CL_COMPLETE;
  return event;
}

void SetUserEventStatus(Call&, cl_event event, cl_int status) {
  Require(event->command_type == CL_COMMAND_USER, CL_INVALID_EVENT);
  Require(status <= CL_COMPLETE, CL_INVALID_VALUE);
  Require(event->status == CL_SUBMITTED, CL_INVALID_OPERATION);
  Log("set", event->kind, Address(event) + " " + std::to_string(status));
  SetStatus(event, status);
}

void SetEventCallback(Call& call, cl_event event, cl_int trigger,
                      void(CL_CALLBACK* callback)(cl_event, cl_int, void*),
                      void* user_data) {
  Require(
      callback != nullptr && trigger >= CL_COMPLETE && trigger <= CL_SUBMITTED,
      CL_INVALID_VALUE);
  const Link held = LinkTo(event, true);
  const auto run = [=](cl_int status) { callback(event, status, user_data); };
  if (event->status > trigger) {
    event->callbacks.emplace(trigger, run);  // SetStatus lets go of `held`.
    return;
  }
  const cl_int status = event->status < 0 ? event->status : trigger;
  Unlocked(call.lock, [&] { run(status); });
  Unlink(held);
}

void GetEventInfo(Call& call, cl_event event, cl_uint name) {
  switch (name) {
    case CL_EVENT_COMMAND_QUEUE:
      return call.Answer<cl_command_queue>(event->queue);
    case CL_EVENT_COMMAND_TYPE:
      return call.Answer<cl_command_type>(event->command_type);
    case CL_EVENT_COMMAND_EXECUTION_STATUS:
      if (Has(Quirk::kStatusFlushes) && event->status == CL_QUEUED) {
        Flush(event->queue);
      }
      return call.Answer<cl_int>(event->status);
    default:
      return GetBasicInfo<CL_EVENT_REFERENCE_COUNT, CL_EVENT_CONTEXT>(
          call, event, name);
  }
}

void GetProfilingInfo(Call& call, cl_event event, cl_uint name) {
  Require(event->queue != nullptr && event->status == CL_COMPLETE &&
              (event->queue->properties & CL_QUEUE_PROFILING_ENABLE) != 0,
          CL_PROFILING_INFO_NOT_AVAILABLE);
  call.Answer<cl_ulong>(name >= CL_PROFILING_COMMAND_END ? event->ended
                                                         : event->started);
}

cl_semaphore_khr CreateSemaphore(Call&, cl_context context) {
  return Make<_cl_semaphore_khr>("semaphore", context);
}

template <bool kSignal>
void SubmitSemaphores(Call& call, cl_command_queue, cl_uint count,
                      const cl_semaphore_khr* list) {
  const std::vector<cl_semaphore_khr> semaphores(list, list + count);
  Work work;
  work.ready = [=] {
    return kSignal || std::all_of(semaphores.begin(), semaphores.end(),
                                  [](auto* one) { return one->signalled; });
  };
  work.prepare = [=](Lock&) {
    for (auto* semaphore : semaphores) semaphore->signalled = kSignal;
  };
  Submit(
      call,
      kSignal ? CL_COMMAND_SEMAPHORE_SIGNAL_KHR : CL_COMMAND_SEMAPHORE_WAIT_KHR,
      work);
}

}  // namespace

void AddQueueCalls() {
  FAKECL_SLOT(clCreateCommandQueue, CreateQueue);
  FAKECL_SLOT(clCreateCommandQueueWithProperties, CreateQueueFromList);
  FAKECL_NAMED(clCreateCommandQueueWithPropertiesKHR, CreateQueueFromList);
  FAKECL_NAMED_AS(PerfQueueFn, clCreatePerfCountersCommandQueueINTEL,
                  CreateQueue);
  FAKECL_SLOT(clSetDefaultDeviceCommandQueue, SetDefaultQueue);
  FAKECL_SLOT(clSetCommandQueueProperty, SetQueueProperty);
  FAKECL_SLOT(clRetainCommandQueue, Retain);
  FAKECL_SLOT(clReleaseCommandQueue, ReleaseQueue);
  FAKECL_SLOT(clGetCommandQueueInfo, GetQueueInfo);
  FAKECL_SLOT(clFlush, FlushQueue);
  FAKECL_SLOT(clFinish, Finish);
  FAKECL_SLOT(clEnqueueMarker, SubmitInert<CL_COMMAND_MARKER>);
  FAKECL_SLOT(clEnqueueMarkerWithWaitList, SubmitInert<CL_COMMAND_MARKER>);
  FAKECL_SLOT(clEnqueueBarrier, SubmitInert<CL_COMMAND_BARRIER>);
  FAKECL_SLOT(clEnqueueBarrierWithWaitList, SubmitInert<CL_COMMAND_BARRIER>);
  FAKECL_SLOT(clEnqueueWaitForEvents, SubmitInert<CL_COMMAND_BARRIER>);

  FAKECL_SLOT(clWaitForEvents, WaitForEvents);
  FAKECL_SLOT(clCreateUserEvent, CreateUserEvent);
  FAKECL_BOTH(clCreateEventFromGLsyncKHR,
              CreateSyncEvent<CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR>);
  FAKECL_BOTH(clCreateEventFromEGLSyncKHR,
              CreateSyncEvent<CL_COMMAND_EGL_FENCE_SYNC_OBJECT_KHR>);
  FAKECL_SLOT(clSetUserEventStatus, SetUserEventStatus);
  FAKECL_SLOT(clSetEventCallback, SetEventCallback);
  FAKECL_SLOT(clRetainEvent, Retain);
  FAKECL_SLOT(clReleaseEvent, Release);
  FAKECL_SLOT(clGetEventInfo, GetEventInfo);
  FAKECL_SLOT(clGetEventProfilingInfo, GetProfilingInfo);

  FAKECL_NAMED(clCreateSemaphoreWithPropertiesKHR, CreateSemaphore);
  FAKECL_NAMED(clRetainSemaphoreKHR, Retain);
  FAKECL_NAMED(clReleaseSemaphoreKHR, Release);
  FAKECL_NAMED(clGetSemaphoreInfoKHR,
               (GetBasicInfo<CL_SEMAPHORE_REFERENCE_COUNT_KHR,
                             CL_SEMAPHORE_CONTEXT_KHR>));
  FAKECL_NAMED(clEnqueueSignalSemaphoresKHR, SubmitSemaphores<true>);
  FAKECL_NAMED(clEnqueueWaitSemaphoresKHR, SubmitSemaphores<false>);
}

}  // namespace fakecl
