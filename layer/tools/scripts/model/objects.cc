// The model: how objects are made, counted and set up.

#include <CL/cl.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "layer/tools/scripts/model.h"

namespace clguard::scripts {
namespace {

constexpr std::uint64_t kDefaultBytes = 4096;
constexpr std::uint64_t kDefaultSide = 16;

constexpr cl_mem_flags kDeviceAccess =
    CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
constexpr cl_mem_flags kHostAccess =
    CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
constexpr cl_mem_flags kHostCopy = CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

bool AreValid(cl_mem_flags flags) {
  const cl_mem_flags host = flags & ~(kDeviceAccess | kHostAccess);
  return std::popcount(flags & kDeviceAccess) <= 1 &&
         std::popcount(flags & kHostAccess) <= 1 &&
         (host == CL_MEM_USE_HOST_PTR || (host & ~kHostCopy) == 0);
}

std::uint64_t Or(std::uint64_t given, std::uint64_t otherwise) {
  return given != 0 ? given : otherwise;
}

void AddTo(std::uint32_t& counter, int change) {
  counter += static_cast<std::uint32_t>(change);
}

}  // namespace

bool NeedsHostMemory(std::uint64_t flags) {
  return (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)) != 0;
}

void Model::Use(Object object) {
  const State& state = (*this)[object];
  if (state.life() == Life::kHeld) return;
  if (Allows(Liberty::kUseOfKept) &&
      (state.life() == Life::kKept ||
       std::ranges::any_of(state.users, [&](CommandIndex it) {
         return certain_holds_.IsHeld(it) && failed_at_ == kNoStep;
       }))) {
    return;
  }
  Require(state.life() == Life::kKept, "an object is used after its release");
  Prefer(false, "an object is used while only a child keeps it");
}

Model::State& Model::Add(Object object, Object context,
                         std::vector<Object> parents) {
  State& state = states_.emplace_back();
  state.self = state.root = object;
  state.context = context;
  state.parents = std::move(parents);
  SetAlive(object, 1);
  return state;
}

void Model::Create(const Step& step) {
  const Object made = step.made.value_or(kRootDevice);
  const Object first = step.operands.empty() ? kRootDevice : step.operands[0];
  const Object context = (*this)[first].context;
  switch (step.verb) {
    case Verb::kSubDevice:
      Add(made, kRootDevice, {first});
      break;
    case Verb::kContext:
      Add(made, made,
          step.operands.empty() ? std::vector{kRootDevice} : step.operands);
      break;
    case Verb::kQueue:
      Use(note().implied);
      Require(std::ranges::count((*this)[first].parents, note().implied) != 0,
              "the device is not one of the context's");
      Require(step[Option::kFlags] <= (CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE |
                                       CL_QUEUE_PROFILING_ENABLE),
              "the flags are not valid");
      Add(made, context, {first, note().implied}).flags = step[Option::kFlags];
      break;
    case Verb::kKernel: {
      const State source = (*this)[first];
      const Object program =
          first.kind == Kind::kKernel ? source.parents[0] : first;
      Require((*this)[program].is_built && (*this)[program].callbacks == 0,
              "the program is not built");
      Add(made, context, {program}).arguments = source.arguments;
      break;
    }
    case Verb::kUserEvent:
      Add(made, context, {}).command = NextCommand();
      commands_.emplace_back().freed_at = kNoStep;
      certain_holds_.AddGate();
      possible_holds_.AddGate();
      break;
    case Verb::kCommandBuffer:
      Prefer(IsInOrder(first), "a command buffer is for an out-of-order queue");
      is_determined_ &= IsInOrder(first);
      Add(made, context, {first});
      break;
    case Verb::kAtExit:
      Add(made, kRootDevice, {});
      break;
    case Verb::kPipe:
    case Verb::kSampler:
    case Verb::kProgram:
      Add(made, context, {first});
      break;
    default:
      CreateMemory(step);
  }
}

void Model::CreateMemory(const Step& step) {
  const Object made = step.made.value_or(kRootDevice);
  const State parent = (*this)[step.operands[0]];
  const bool is_view = parent.self.kind == Kind::kBuffer;
  const std::uint64_t offset = step[Option::kOffset];
  std::uint64_t bytes = Or(step[Option::kSize], is_view && offset < parent.bytes
                                                    ? parent.bytes - offset
                                                    : kDefaultBytes);
  std::uint64_t width = 0;
  if (made.kind == Kind::kImage) {
    width = Or(step[Option::kWidth], kDefaultSide);
    bytes = kPixelBytes * width *
            (is_view ? 1 : Or(step[Option::kHeight], kDefaultSide));
  }
  Require(
      AreValid(step[Option::kFlags]) && (!is_view || step[Option::kFlags] == 0),
      "the flags are not valid");
  State& state = Add(made, parent.context,
                     made.kind == Kind::kSvm ? std::vector<Object>()
                                             : std::vector{parent.self});
  state.bytes = bytes;
  state.width = width;
  state.flags = is_view ? parent.flags : step[Option::kFlags];
  if (!is_view) return;
  if (made.kind == Kind::kImage) Use(parent.context);
  Require(made.kind == Kind::kImage || parent.root == parent.self,
          "a sub-buffer cannot have one of its own");
  Require(offset + bytes <= parent.bytes, "it does not fit in the buffer");
  state.root = parent.root;
  state.offset = parent.offset + offset;
}

// Tells all that it keeps that it has come to life, or has ceased to be held.
void Model::SetAlive(Object object, int change) {
  // A loop, since sub-devices may nest without limit.
  for (std::vector<Object> changed = {object}; !changed.empty();) {
    State& state = (*this)[changed.back()];
    changed.pop_back();
    state.released_at = change > 0 ? kNoStep : Current();
    State& context = (*this)[state.context];
    if (state.self.kind == Kind::kEvent) AddTo(context.events, change);
    if (state.self.kind == Kind::kSvm) AddTo(context.allocations, change);
    if (state.self.kind == Kind::kContext && change < 0) {
      Prefer(state.busy == 0, "a context is deleted with work in flight",
             Liberty::kEarlyRelease);
    }
    for (const Object it : state.parents) {
      State& parent = (*this)[it];
      const bool was_alive = parent.life() != Life::kReleased;
      AddTo(parent.keepers, change);
      parent.was_used = true;
      if (was_alive != (parent.life() != Life::kReleased)) {
        changed.push_back(it);
      }
    }
  }
}

void Model::Count(Object object, int change) {
  if (object == kRootDevice) return;
  State& state = (*this)[object];
  const bool was_alive = state.life() != Life::kReleased;
  AddTo(state.count, change);
  if (was_alive != (state.life() != Life::kReleased)) SetAlive(object, change);
}

void Model::Release(Object object) {
  const State& state = (*this)[object];
  Require(state.count > 0, "an object is released once too often");
  if (state.count == 0) return;
  if (object.kind != Kind::kEvent && gates_ > 0) {
    Flag(Standing::kProgramIsWrong,
         "an object is released while a command waits for a user event",
         Liberty::kEarlyRelease);
  }
  if (state.count == 1 && object != kRootDevice) {
    if (object.kind == Kind::kSvm) {
      Use(state.context);
      Require(state.busy == 0, "SVM is freed under a command");
    }
    Require(!IsUnsetUserEvent(object) ||
                (!commands_[state.command].has_waiters && state.callbacks == 0),
            "a user event that is waited for is released before it is set",
            Liberty::kEarlyRelease);
    Prefer(state.maps == 0, "a buffer is released while it is mapped",
           Liberty::kEarlyRelease);
    Prefer(!state.is_recorded || state.busy == 0,
           "an argument of a command buffer is released with work in flight");
    if (state.maps > 0) {  // The mapped memory may go with it.
      for (const State::Mapping& it : (*this)[state.root].mappings) {
        if (it.view == object) commands_[it.command].is_mapped = false;
      }
    }
    Prefer(state.allocations == 0, "a context is released before its SVM");
    Prefer(object.kind != Kind::kProgram || state.callbacks == 0,
           "a program is released while it is being built");
  }
  Count(object, -1);
}

void Model::Record(const Step& step) {
  State& recording = (*this)[step.operands[0]];
  State& kernel = (*this)[step.operands[1]];
  Require(!recording.is_built, "the command buffer is finalized");
  Require(kernel.context == recording.context,
          "the objects are of different contexts");
  for (const Object argument : kernel.arguments) {
    Use(argument);
    (*this)[argument].is_recorded = argument != kRootDevice;
  }
  recording.launches.push_back({kernel.arguments, LaunchValue(step)});
  if (recording.life() == Life::kReleased || kernel.life() == Life::kReleased)
    return;
  recording.parents.push_back(kernel.self);
  ++kernel.keepers;
  kernel.was_used = true;
}

// The calls that neither make nor enqueue anything.
void Model::Configure(const Step& step) {
  State& state = (*this)[step.operands[0]];
  switch (step.verb) {
    case Verb::kRetain:
      return Count(state.self, 1);
    case Verb::kFlush:
      return Flush(state.self);
    case Verb::kBuild:
      Require(state.keepers == 0 && state.callbacks == 0,
              "the program has a kernel, or is being built");
      Prefer(state.busy == 0, "a program is built again with work in flight");
      state.is_built = true;
      if (step[Option::kNotify] == 0) return;
      ++state.callbacks;
      ++pending_callbacks_;
      return;
    case Verb::kArgument: {
      const Object memory =
          step.operands.size() == 2 ? step.operands[1] : kRootDevice;
      Require(memory == kRootDevice || (*this)[memory].context == state.context,
              "the objects are of different contexts");
      (*this)[memory].was_used = true;
      state.arguments[step[Option::kIndex]] = memory;
      return;
    }
    case Verb::kRecord:
      return Record(step);
    case Verb::kFinalize:
      Require(!state.is_built, "the command buffer is finalized");
      state.is_built = true;
      return;
    case Verb::kSet:
      return Set(step);
    case Verb::kStatus:
      if (!step.overlaps) note().status = StatusOf(state.command);
      return;
    case Verb::kCallback:
      // A command may be submitted while it is held back.
      if (step[Option::kState] != CL_SUBMITTED) {
        watchers_.emplace_back(Current(), state.self);
      }
      state.calls_back_at_end |= step[Option::kState] == CL_COMPLETE;
      ++state.callbacks;
      ++pending_callbacks_;
      state.was_used = true;
      if (!step.released) return;
      AddUse(state.command, *step.released);
      (*this)[*step.released].is_released_by_callback = true;
      return Release(*step.released);
    case Verb::kDestructor:
      if (state.callbacks == 0) watchers_.emplace_back(Current(), state.self);
      note().count = state.callbacks++;
      state.was_used = true;
      if (step[Option::kFree] == 0) return;
      Require(state.root == state.self &&
                  (state.flags & CL_MEM_USE_HOST_PTR) != 0 &&
                  !state.frees_array,
              "it has no host array to free");
      state.frees_array = true;
      return;
    default:
      return;
  }
}

}  // namespace clguard::scripts
