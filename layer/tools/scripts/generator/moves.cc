// The generator: single steps, with no plan.

#include <CL/cl.h>

#include <algorithm>

#include "layer/tools/scripts/generator/author.h"

namespace clguard::scripts {
namespace {

constexpr std::initializer_list<Kind> kWatched = {Kind::kContext, Kind::kBuffer,
                                                  Kind::kImage, Kind::kPipe};
constexpr std::initializer_list<Kind> kCounted = {
    Kind::kDevice, Kind::kContext, Kind::kQueue,        Kind::kBuffer,
    Kind::kImage,  Kind::kPipe,    Kind::kSampler,      Kind::kProgram,
    Kind::kKernel, Kind::kEvent,   Kind::kCommandBuffer};

}  // namespace

void Author::Act() {
  const std::uint32_t choice = random_.Below(100);
  if (choice < 20) {
    Create();
  } else if (choice < 27) {
    PlayMotif();
  } else if (choice < 52) {
    Enqueue();
  } else if (choice < 57) {
    Try(Verb::kRetain, Pick(kCounted));
  } else if (choice < 74) {
    Release(random_.Percent(10) ? Pick({Kind::kSvm}) : Pick(kCounted));
  } else if (choice < 78) {
    Try(Verb::kQuery, Pick(kCounted));
  } else if (choice < 88) {
    Watch();
  } else {
    Synchronise();
  }
  if (manner_ == Manner::kFaulty && random_.Percent(20)) Misuse();
  if (has_.abrupt_exit && random_.Percent(2)) {
    handlers_.push_back(Next(Kind::kHandler));
    Force({Verb::kAtExit, {}, handlers_.back()});
  }
}

void Author::NewContext() {
  std::vector<Object> devices;
  if (const auto device = Pick({Kind::kDevice}); device != kRootDevice) {
    devices.push_back(device.value_or(kRootDevice));
  }
  if (const auto context = Make(Verb::kContext, Kind::kContext, devices)) {
    NewQueue(*context);
    NewBuffer(*context);
    if (has_.kernels) NewKernel(*context);
  }
}

void Author::NewQueue(Object context) {
  const cl_command_queue_properties order =
      has_.out_of_order && random_.Percent(60)
          ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
          : 0;
  Make(Verb::kQueue, Kind::kQueue, {context},
       {{Option::kFlags,
         order | (random_.Percent(20) ? CL_QUEUE_PROFILING_ENABLE : 0)}});
}

void Author::NewBuffer(Object context) {
  const auto flags = random_.OneOf<cl_mem_flags>({0, 0, 0, CL_MEM_USE_HOST_PTR,
                                                  CL_MEM_ALLOC_HOST_PTR,
                                                  CL_MEM_COPY_HOST_PTR});
  const auto size = random_.OneOf<std::uint64_t>({0, 0, 2 * kHalfBuffer});
  Make(Verb::kBuffer, Kind::kBuffer, {context},
       {{Option::kFlags, flags}, {Option::kSize, size}});
}

void Author::NewKernel(Object context) {
  std::optional<Object> source = Pick({Kind::kProgram}, context);
  if (has_.clones && random_.Percent(50)) {
    source = Pick({Kind::kKernel}, context);
  } else if ((!source || !StateOf(*source).is_built) &&
             builds_ < (random_.Percent(10) ? 2 : 1)) {
    if (!source) source = Make(Verb::kProgram, Kind::kProgram, {context});
    if (!source) return;
    Step build{Verb::kBuild, {*source}};
    build[Option::kNotify] = has_.callbacks && random_.Percent(30);
    if (Try(build)) ++builds_;
  }
  if (!source) return;
  if (StateOf(*source).callbacks > 0) Try(Verb::kAwait, source);
  Make(Verb::kKernel, Kind::kKernel, {*source});
}

void Author::Create() {
  const std::optional<Object> context = Pick({Kind::kContext});
  const std::optional<Object> buffer = Pick({Kind::kBuffer});
  const std::uint32_t choice = random_.Below(14);
  if (choice == 0 || (!context && random_.Percent(30))) return NewContext();
  if (choice == 1 && has_.sub_devices) {
    Make(Verb::kSubDevice, Kind::kDevice, {});
  } else if (choice == 2 && buffer) {
    const bool is_large = StateOf(*buffer).bytes > kHalfBuffer;
    Make(Verb::kSubBuffer, Kind::kBuffer, {*buffer},
         {{Option::kOffset, is_large ? random_.Below(2) * kHalfBuffer : 0}});
  } else if (!context) {
    return;
  } else if (choice == 3 || choice == 4) {
    NewQueue(*context);
  } else if (choice == 5 && has_.images) {
    Make(Verb::kImage, Kind::kImage,
         {buffer && random_.Percent(25) ? *buffer : *context});
  } else if (choice == 6 && has_.images) {
    Make(Verb::kSampler, Kind::kSampler, {*context});
  } else if (choice == 7 && has_.pipes) {
    Make(Verb::kPipe, Kind::kPipe, {*context});
  } else if ((choice == 7 || choice == 8) && has_.svm) {
    Make(Verb::kSvm, Kind::kSvm, {*context});
  } else if ((choice == 9 || choice == 10) && has_.kernels) {
    NewKernel(*context);
  } else if (choice == 9) {
    Make(Verb::kProgram, Kind::kProgram, {*context});
  } else if (choice == 11 || (choice == 12 && has_.gates)) {
    Make(Verb::kUserEvent, Kind::kEvent, {*context});
  } else {
    NewBuffer(*context);
  }
}

void Author::SetArguments(Object kernel, std::optional<Object> out) {
  for (std::size_t index = 0; index < kArguments; ++index) {
    const Object bound = StateOf(kernel).arguments[index];
    if (StateOf(bound).count > 0 && !random_.Percent(index == 0 ? 50 : 3) &&
        (index != 0 || bound != kRootDevice)) {
      continue;
    }
    Step step{Verb::kArgument, {kernel}};
    step[Option::kIndex] = index;
    if (index != 0) out = Pick({Kind::kBuffer}, kernel);
    if (out) step.operands.push_back(*out);
    Try(step);
  }
}

// Makes it a transfer of some part of its memory.
void Author::Narrow(Step& transfer) {
  using enum Option;
  const auto words = [&](std::uint32_t below) -> std::uint64_t {
    return 4 * std::uint64_t{random_.Below(below)};
  };
  const Kind kind = transfer.operands[1].kind;
  if (kind == Kind::kImage) {
    transfer[kX] = random_.Below(8);
    transfer[kWidth] = 1 + random_.Below(8);
    if (StateOf(transfer.operands[1]).height() == 1) return;
    transfer[kY] = random_.Below(8);
    transfer[kHeight] = 1 + random_.Below(8);
    return;
  }
  transfer[kOffset] = words(24);
  transfer[kSize] = 4 + words(24);
  const bool copies = transfer.verb == Verb::kCopy;
  if (copies) transfer[kTo] = words(24);
  if (kind != Kind::kBuffer || transfer.verb == Verb::kFill ||
      transfer.verb == Verb::kMap || random_.Percent(60)) {
    return;
  }
  transfer[kRows] = 1 + random_.Below(4);
  transfer[kPitch] = transfer[kSize] + words(8);
  if (copies) transfer[kToPitch] = transfer[kSize] + words(8);
}

// What a command does, but not yet when.
Step Author::Work(Object queue) {
  const auto data = Pick({Kind::kBuffer, Kind::kSvm, Kind::kImage}, queue);
  const auto linear = Pick({Kind::kBuffer, Kind::kSvm}, queue);
  const auto buffer = Pick({Kind::kBuffer}, queue);
  const auto kernel = Pick({Kind::kKernel}, queue);
  const std::uint32_t choice = random_.Below(14);
  Step step{random_.Percent(70) ? Verb::kMarker : Verb::kBarrier, {queue}};
  if (choice < 5 && kernel) {
    SetArguments(*kernel, linear);
    step = {Verb::kLaunch, {queue, *kernel}};
    step[Option::kMicroseconds] =
        random_.OneOf<std::uint64_t>({0, 0, 0, 200, 2000});
  } else if (choice < 2 && linear) {
    step = {Verb::kFill, {queue, *linear}};
  } else if (choice < 7 && data) {
    step = {Verb::kWrite, {queue, *data}};
  } else if (choice < 10 && data) {
    step = {Verb::kRead, {queue, *data}};
  } else if (choice == 10 && buffer) {
    step = {Verb::kCopy,
            {queue, *buffer, Pick({Kind::kBuffer}, queue).value_or(*buffer)}};
  } else if (choice == 11 && buffer && has_.maps) {
    step = {Verb::kMap, {queue, *buffer}};
    step[Option::kFlags] = random_.Percent(50) ? CL_MAP_WRITE : 0;
  }
  const Verb verb = step.verb;
  if (verb == Verb::kLaunch || verb == Verb::kFill || verb == Verb::kWrite) {
    step[Option::kValue] = Value();
  }
  if (verb == Verb::kRead || verb == Verb::kWrite || verb == Verb::kMap) {
    step[Option::kBlocking] = random_.Percent(verb == Verb::kWrite ? 20 : 45);
  }
  if (has_.regions && verb >= Verb::kWrite && verb <= Verb::kMap &&
      random_.Percent(60)) {
    Narrow(step);
  }
  return step;
}

void Author::Submit(const Step& command) {
  if (!Try(command) || command.verb != Verb::kMap) return;
  const bool writes = command[Option::kFlags] != 0;
  unmaps_.push_back(With({Verb::kUnmap, command.operands},
                         {{Option::kOffset, command[Option::kOffset]},
                          {Option::kValue, writes ? Value() : 0}}));
}

void Author::Enqueue() {
  const std::optional<Object> queue = Pick({Kind::kQueue});
  if (!queue) return Create();
  Step step = Work(*queue);
  for (int tries = has_.gates ? 3 : 2; tries > 0; --tries) {
    const std::optional<Object> event = Pick({Kind::kEvent}, queue);
    if (!event || std::ranges::count(step.after, *event) != 0) continue;
    if (model_.IsUnsetUserEvent(*event) ? has_.gates : random_.Percent(20)) {
      step.after.push_back(*event);
    }
  }
  if (random_.Percent(45)) step.made = Next(Kind::kEvent);
  Submit(step);
}

bool Author::IsNeeded(Object object) const {
  return std::ranges::count(last_events_, object) != 0 ||
         std::ranges::any_of(unmaps_, [&](const Step& unmap) {
           return std::ranges::count(unmap.operands, object) != 0;
         });
}

void Author::Release(std::optional<Object> chosen) {
  if (!chosen) return;
  const Object object = *chosen;
  const bool is_last = StateOf(object).count == 1;
  if (is_last && IsNeeded(object)) return;
  std::optional<Object> last_event;
  if (object.kind == Kind::kQueue && StateOf(object).busy > 0) {
    // Nothing else could then tell that its work is done.
    if (model_.has_gated_work() && !(has_.early_releases && has_.flushes_gated))
      return;
    last_event = Make(Verb::kMarker, Kind::kEvent, {object});
    if (!last_event) return;
    last_events_.push_back(*last_event);
  }
  if (Try(Verb::kRelease, object) && random_.Percent(40)) {
    Try(Verb::kPoll, last_event);
  }
}

void Author::Watch() {
  if (has_.destructors && random_.Percent(50)) {
    const std::optional<Object> object = Pick(kWatched);
    if (object && object->kind == Kind::kContext && !has_.context_destructors) {
      return;
    }
    for (std::uint32_t i = 1 + random_.Below(3); i > 0; --i) {
      Try(Verb::kDestructor, object);
    }
  } else if (const auto event = Pick({Kind::kEvent}); event && has_.callbacks) {
    Step step{Verb::kCallback, {*event}};
    if (has_.early_callbacks && !model_.IsUnsetUserEvent(*event) &&
        random_.Percent(50)) {
      step[Option::kState] =
          random_.OneOf<std::uint64_t>({CL_RUNNING, CL_SUBMITTED});
    } else if (!has_.gates && random_.Percent(50)) {
      step.released = Pick({Kind::kBuffer, Kind::kKernel, Kind::kEvent});
      if (step.released &&
          (IsNeeded(*step.released) ||
           StateOf(*step.released).context != StateOf(*event).context)) {
        step.released.reset();
      }
    }
    if (!model_.IsUnsetUserEvent(*event) || !step.released) Try(step);
  }
}

std::vector<Object> Author::Watched() {
  return Shuffled([](const State& state) { return state.callbacks > 0; });
}

void Author::SetUserEvents(std::size_t most) {
  for (const Object event : Shuffled([&](const State& state) {
         return state.count > 0 && model_.IsUnsetUserEvent(state.self);
       })) {
    if (most-- == 0) return;
    Try(With({Verb::kSet, {event}},
             {{Option::kError, has_.failed_events && random_.Percent(40)}}));
  }
}

void Author::Unmap() {
  std::erase_if(unmaps_, [&](const Step& unmap) { return Try(unmap); });
}

void Author::Synchronise() {
  switch (random_.Below(10)) {
    case 0:
    case 1:
      Try(Verb::kFlush, Pick({Kind::kQueue}));
      return;
    case 2:
      Try(Verb::kFinish, Pick({Kind::kQueue}));
      return;
    case 3:
      Try(Verb::kWait, Pick({Kind::kEvent}));
      return;
    case 4:
      Try(Verb::kPoll, Pick({Kind::kEvent}));
      return;
    case 5:
      if (const std::vector<Object> all = Watched(); !all.empty()) {
        Try(Verb::kAwait, all.front());
      }
      return;
    case 6:
      return Unmap();
    case 7:
      if (has_.statuses) Try(Verb::kStatus, Pick({Kind::kEvent}));
      return;
    default:
      return SetUserEvents(1);
  }
}

// Only what has one right answer with the layer: see the table of dead
// handles in docs/how-it-works.md.
void Author::Misuse() {
  const std::vector<Object> released = Shuffled([](const State& state) {
    return state.count == 0 && state.self.kind != Kind::kSvm;
  });
  if (released.empty()) return;
  const State& state = StateOf(released.front());
  // A callback's release may yet be to come.
  if (state.is_released_by_callback) return;
  const bool is_certain =
      state.life() == Life::kKept ? !has_.callbacks : !state.was_used;
  Step step{is_certain && random_.Percent(60) ? Verb::kQuery : Verb::kRelease,
            {state.self}};
  step.thread = random_.Below(has_.threads);
  JoinThreads();
  Force(step);
}

void Author::JoinThreads() {
  for (const std::uint32_t thread : model_.RunningThreads()) {
    Step step{Verb::kSleep};
    step.thread = thread;
    Force(step);
  }
}

}  // namespace clguard::scripts
