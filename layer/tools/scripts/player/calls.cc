#include "layer/tools/scripts/player/calls.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "layer/tools/scenarios/programs/rig.h"
#include "layer/tools/scenarios/programs/turns.h"
#include "layer/tools/scenarios/protocol.h"
#include "layer/tools/scripts/player/limits.h"
#include "layer/tools/scripts/stand_in_kernel.h"

namespace clguard::scripts {
namespace {

using scenarios::kUnsupportedStatus;
using scenarios::kWorkLostStatus;
using scenarios::kWrongResultStatus;

constexpr std::size_t kPage = 4096;
// Past this, transfers whose contents do not matter share one block.
constexpr std::uint64_t kMostOwnBytes = std::uint64_t{256} << 20;

}  // namespace

Calls::Calls(const Script& script, const Model& model, Pace pace)
    : script_(script),
      model_(model),
      pace_(pace),
      accounts_(std::getenv(kAccountVariable) != nullptr),
      objects_(model.states().size()),
      slots_(script.steps.size()) {
  std::uint64_t own_bytes = 0;
  for (StepIndex index = 0; index < slots_.size(); ++index) {
    const Step& step = script.steps[index];
    slots_[index].calls = this;
    slots_[index].index = index;
    if (step.verb == Verb::kLaunch || step.verb == Verb::kRecord) {
      kernel_milliseconds_ +=
          static_cast<double>(step[Option::kMicroseconds]) / 1000;
    }
    const Note& note = model.notes()[index];
    if ((step.verb == Verb::kRead || step.verb == Verb::kWrite) &&
        note.value == 0 && note.expected.empty()) {
      own_bytes += note.region.bytes() + kPage;
      if (own_bytes > kMostOwnBytes) {
        slots_[index].uses_scratch = true;
        scratch_bytes_ = std::max(scratch_bytes_, note.region.bytes());
      }
    }
  }
}

void Calls::Open() {
  cl_device_id device = scenarios::SelectedDevice();
  objects_[kRootDevice.id].handle = device;
  const int version = scenarios::VersionOf(device);
  if (version < 120) scenarios::Unsupported("scripts need OpenCL 1.2");
  for (const Step& step : script_.steps) {
    if (const char* lack = Lack(step, model_, device, version)) {
      scenarios::Unsupported(("the device lacks " + std::string(lack)).c_str());
    }
  }
  if (std::ranges::count(script_.steps, Verb::kCommandBuffer, &Step::verb) !=
      0) {
    if (const char* missing = command_buffers_.Find(device)) {
      scenarios::Fail(("the device advertises command buffers, but has no " +
                       std::string(missing))
                          .c_str());
    }
  }
  scenarios::TakeTurnsIfNeeded(device);
  needs_turns_ = scenarios::turns != nullptr;
  scratch_ = std::calloc(scratch_bytes_ + 1, 1);
}

void* Calls::HostMemory(StepIndex index, std::uint64_t bytes) {
  Slot& slot = slots_[index];
  if (slot.uses_scratch) {
    slot.host = scratch_;
  } else if (slot.memory == nullptr) {
    // Untouched pages cost nothing. Some drivers copy what is not aligned.
    std::size_t room = bytes + kPage;
    slot.host = slot.memory = std::calloc(room, 1);
    if (slot.host != nullptr) std::align(kPage, bytes, slot.host, room);
  }
  if (slot.host == nullptr) {
    Stop(index, kUnsupportedStatus, "the host has too little memory");
  }
  return slot.host;
}

void Calls::Play(StepIndex index) {
  const Step& step = script_.steps[index];
  const Note& note = model_.notes()[index];
  for (const StepIndex read : note.untouched) VerifyUntouched(read);
  for (StepIndex seen = latest_;
       seen < index && !latest_.compare_exchange_weak(seen, index);) {
  }
  if (step.made) objects_[step.made->id].handle = nullptr;
  const auto is_missing = [&](Object object) {
    return objects_[object.id].handle == nullptr;
  };
  if (std::ranges::any_of(step.operands, is_missing) ||
      std::ranges::any_of(step.after, is_missing)) {
    return;
  }
  cl_int status = CL_SUCCESS;
  if (step.made && IsCreation(step.verb)) {
    void* const made = objects_[step.made->id].handle = Create(index, status);
    if (made == nullptr && status == CL_SUCCESS) status = CL_OUT_OF_RESOURCES;
  } else {
    status = IsCommand(step.verb) ? Enqueue(index) : Call(index);
  }
  slots_[index].answer.status = status;
  if (status != CL_SUCCESS) {
    if (!note.may_fail && note.life == Life::kHeld) {
      const Object device =
          step.verb == Verb::kSubDevice && !step.operands.empty()
              ? step.operands[0]
              : kRootDevice;
      if (IsCreation(step.verb) &&
          IsBeyond(step, model_, Get<cl_device_id>(device))) {
        Stop(index, kUnsupportedStatus, "it is beyond the device's limits");
      }
      Stop(index, kWrongResultStatus, "error " + std::to_string(status));
    }
    Account(kRefusedPrefix, index);
    if (step.made) objects_[step.made->id].handle = nullptr;
  }
  for (const StepIndex read : note.completes) Verify(read);
}

cl_int Calls::Count(Object object, bool retains) const {
  const auto call = [&]<class Handle>(cl_int(CL_API_CALL * retain)(Handle),
                                      cl_int(CL_API_CALL * release)(Handle)) {
    return (retains ? retain : release)(Get<Handle>(object));
  };
  switch (object.kind) {
    case Kind::kDevice:
      return call(clRetainDevice, clReleaseDevice);
    case Kind::kContext:
      return call(clRetainContext, clReleaseContext);
    case Kind::kQueue:
      return call(clRetainCommandQueue, clReleaseCommandQueue);
    case Kind::kSampler:
      return call(clRetainSampler, clReleaseSampler);
    case Kind::kProgram:
      return call(clRetainProgram, clReleaseProgram);
    case Kind::kKernel:
      return call(clRetainKernel, clReleaseKernel);
    case Kind::kEvent:
      return call(clRetainEvent, clReleaseEvent);
    case Kind::kCommandBuffer:
      return call(command_buffers_.retain, command_buffers_.release);
    case Kind::kSvm:
      clSVMFree(Get<cl_context>(model_.states()[object.id].context),
                Get<void*>(object));
      return CL_SUCCESS;
    default:
      return call(clRetainMemObject, clReleaseMemObject);
  }
}

cl_int Calls::Query(StepIndex index) {
  const Object object = script_.steps[index].operands[0];
  cl_uint& count = slots_[index].answer.count;
  const auto ask = [&]<class Handle, class... Rest>(
                       cl_int(CL_API_CALL * query)(Handle, Rest...),
                       cl_uint name) {
    return query(Get<Handle>(object), name, sizeof count, &count, nullptr);
  };
  switch (object.kind) {
    case Kind::kDevice:
      return ask(clGetDeviceInfo, CL_DEVICE_REFERENCE_COUNT);
    case Kind::kContext:
      return ask(clGetContextInfo, CL_CONTEXT_REFERENCE_COUNT);
    case Kind::kQueue:
      return ask(clGetCommandQueueInfo, CL_QUEUE_REFERENCE_COUNT);
    case Kind::kSampler:
      return ask(clGetSamplerInfo, CL_SAMPLER_REFERENCE_COUNT);
    case Kind::kProgram:
      return ask(clGetProgramInfo, CL_PROGRAM_REFERENCE_COUNT);
    case Kind::kKernel:
      return ask(clGetKernelInfo, CL_KERNEL_REFERENCE_COUNT);
    case Kind::kEvent:
      return ask(clGetEventInfo, CL_EVENT_REFERENCE_COUNT);
    case Kind::kCommandBuffer:
      return ask(command_buffers_.query, CommandBufferCalls::kReferenceCount);
    default:
      return ask(clGetMemObjectInfo, CL_MEM_REFERENCE_COUNT);
  }
}

template <class Condition>
void Calls::Await(StepIndex index, const char* otherwise,
                  Condition condition) const {
  const double start = scenarios::NowInMilliseconds();
  while (!condition()) {
    const double waited = scenarios::NowInMilliseconds() - start;
    if (waited > pace_.patience + 2 * kernel_milliseconds_) {
      Stop(index, kWorkLostStatus, otherwise);
    }
    std::this_thread::sleep_for(
        std::chrono::microseconds(waited < 5 ? 20 : 1000));
  }
}

cl_int Calls::Call(StepIndex index) {
  const Step& step = script_.steps[index];
  const Note& note = model_.notes()[index];
  const Object first = step.operands.empty() ? kRootDevice : step.operands[0];
  constexpr auto kOnEvent = [](auto, cl_int status, void* slot) {
    static_cast<Slot*>(slot)->calls->OnCallback(*static_cast<Slot*>(slot),
                                                status);
  };
  // Fits every other kind of callback.
  constexpr auto kNotify = [](auto object, void* slot) {
    decltype(kOnEvent)()(object, CL_COMPLETE, slot);
  };
  switch (step.verb) {
    case Verb::kRetain:
    case Verb::kRelease:
      return Count(first, step.verb == Verb::kRetain);
    case Verb::kQuery: {
      // The count may include the driver's own references.
      const cl_int status = Query(index);
      Check(index,
            status != CL_SUCCESS || slots_[index].answer.count >= note.count,
            "the reference count is too low");
      return status;
    }
    case Verb::kBuild:
      if (step[Option::kNotify] == 0) {
        return clBuildProgram(Get<cl_program>(first), 0, nullptr, "", nullptr,
                              nullptr);
      }
      return Expected(index, clBuildProgram(Get<cl_program>(first), 0, nullptr,
                                            "", kNotify, Expect(index)));
    case Verb::kArgument: {
      const Object last = step.operands.back();
      const cl_uint parameter = ParameterOf(step[Option::kIndex]);
      void* const memory = last != first ? Get<void*>(last) : nullptr;
      return last.kind == Kind::kSvm
                 ? clSetKernelArgSVMPointer(Get<cl_kernel>(first), parameter,
                                            memory)
                 : clSetKernelArg(Get<cl_kernel>(first), parameter,
                                  sizeof memory, &memory);
    }
    case Verb::kRecord:
      return Record(index);
    case Verb::kFinalize:
      return command_buffers_.finalize(Get<void*>(first));
    case Verb::kStatus: {
      cl_int status = CL_COMPLETE;
      const cl_int error = clGetEventInfo(Get<cl_event>(first),
                                          CL_EVENT_COMMAND_EXECUTION_STATUS,
                                          sizeof status, &status, nullptr);
      if (error == CL_SUCCESS) VerifyStatus(index, status);
      return error;
    }
    case Verb::kSet:
      return clSetUserEventStatus(Get<cl_event>(first),
                                  step[Option::kError] != 0 ? -1 : CL_COMPLETE);
    case Verb::kCallback:
      return Expected(
          index, clSetEventCallback(Get<cl_event>(first),
                                    static_cast<cl_int>(step[Option::kState]),
                                    kOnEvent, Expect(index)));
    case Verb::kDestructor:
      return Expected(
          index, first.kind == Kind::kContext
                     ? clSetContextDestructorCallback(Get<cl_context>(first),
                                                      kNotify, Expect(index))
                     : clSetMemObjectDestructorCallback(
                           Get<cl_mem>(first), kNotify, Expect(index)));
    case Verb::kFlush:
      return clFlush(Get<cl_command_queue>(first));
    case Verb::kFinish:
      return clFinish(Get<cl_command_queue>(first));
    case Verb::kWait: {
      std::vector<cl_event> events(step.operands.size());
      std::ranges::transform(step.operands, events.begin(),
                             [&](Object it) { return Get<cl_event>(it); });
      return clWaitForEvents(static_cast<cl_uint>(events.size()),
                             events.data());
    }
    case Verb::kPoll: {
      cl_int error = CL_SUCCESS;
      cl_int status = CL_COMPLETE;
      Await(index, "the command never finished", [&] {
        error = clGetEventInfo(Get<cl_event>(first),
                               CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                               &status, nullptr);
        return error != CL_SUCCESS || status <= CL_COMPLETE;
      });
      return error != CL_SUCCESS ? error : status;
    }
    case Verb::kAwait:
      Await(index, "a callback never ran", [&] {
        const Live& live = objects_[first.id];
        return live.callbacks_run >= live.callbacks_set;
      });
      return CL_SUCCESS;
    case Verb::kSleep:
      std::this_thread::sleep_for(
          std::chrono::microseconds(step[Option::kMicroseconds]));
      return CL_SUCCESS;
    default:
      return CL_SUCCESS;
  }
}

}  // namespace clguard::scripts
