// The generator: several steps that chance would seldom put together. The model
// may refuse any of them, and the rest then go on without it.

#include <CL/cl.h>

#include <utility>

#include "layer/tools/scripts/generator/author.h"

namespace clguard::scripts {

void Author::PlayMotif() {
  const std::optional<Object> queue = Pick({Kind::kQueue});
  if (!queue) return;
  using Motif = void (Author::*)(Object);
  std::vector<Motif> motifs;
  const auto offer = [&](bool is_wanted, Motif motif, std::size_t weight) {
    if (is_wanted) motifs.insert(motifs.end(), weight, motif);
  };
  offer(true, &Author::RoundTrip, 1);
  offer(true, &Author::Views, has_.early_releases ? 3 : 1);
  offer(has_.gates, &Author::Gates, 3);
  offer(has_.long_lists, &Author::LongList, 1);
  offer(has_.host_arrays, &Author::HostArray, 2);
  offer(has_.command_buffers, &Author::CommandBuffer, 4);
  offer(has_.svm, &Author::ShortLivedSvm, 2);
  offer(has_.maps, &Author::WriteThroughMaps, 2);
  const Motif motif = motifs[random_.Below(motifs.size())];
  (this->*motif)(*queue);
}

// A command that gives the start of `memory` a value.
Step Author::Producer(Object queue, Object memory) {
  Step step{Verb::kWrite, {queue, memory}};
  const std::optional<Object> kernel = Pick({Kind::kKernel}, queue);
  if (memory.kind != Kind::kImage && kernel && random_.Percent(70)) {
    SetArguments(*kernel, memory);
    Try({Verb::kArgument, {*kernel, memory}});
    step = {Verb::kLaunch, {queue, *kernel}};
    step[Option::kMicroseconds] =
        random_.OneOf<std::uint64_t>({0, 2000, 10'000});
  } else if (memory.kind != Kind::kImage && random_.Percent(50)) {
    step.verb = Verb::kFill;
  }
  step[Option::kValue] = Value();
  return step;
}

void Author::LearnOfEnd(Object queue, std::optional<Object> event) {
  switch (event ? random_.Below(has_.callbacks ? 5 : 4) : 0) {
    case 0:
      Try(Verb::kFinish, queue);
      return;
    case 1:
      Try(Verb::kWait, event);
      break;
    case 2: {  // From a command on any queue that has to come later.
      const Object other = Pick({Kind::kQueue}, queue).value_or(queue);
      Step marker{Verb::kMarker, {other}};
      marker.after = {event.value_or(kRootDevice)};
      Try(Verb::kFlush, queue);
      Try(Verb::kWait, Tracked(marker));
      break;
    }
    case 3:
      Try(Verb::kFlush, queue);
      Try(Verb::kPoll, event);
      break;
    default:
      Try(Verb::kCallback, event);
      Try(Verb::kFlush, queue);
      Try(Verb::kAwait, event);
  }
  if (has_.statuses) Try(Verb::kStatus, event);
}

// Commands behind several user events, which open one by one.
void Author::Gates(Object queue) {
  std::vector<Object> gates;
  const std::uint32_t count = 1 + random_.Below(has_.long_lists ? 24 : 3);
  for (std::uint32_t i = 0; i < count; ++i) {
    const auto gate =
        Make(Verb::kUserEvent, Kind::kEvent, {StateOf(queue).context});
    if (!gate) return;
    gates.push_back(*gate);
  }
  std::vector<Object> events;
  const auto add = [&](std::vector<Object> after) {
    Step step = Work(queue);
    step.after = std::move(after);
    step[Option::kBlocking] = 0;
    if (step.verb == Verb::kMap || random_.Percent(40)) return Submit(step);
    const std::optional<Object> event = Tracked(step);
    if (event) events.push_back(*event);
    if (has_.callbacks && random_.Percent(40)) Try(Verb::kCallback, event);
  };
  if (random_.Percent(60)) {
    add(gates);
  } else {
    for (const Object gate : gates) add({gate});
  }
  for (std::uint32_t left = random_.Below(4); left > 0; --left) add({});
  if (Try(Verb::kFlush, queue) && random_.Percent(50)) {
    // Time for a driver to start what it must not.
    Try(With({Verb::kSleep}, {{Option::kMicroseconds, 1000}}));
  }
  if (random_.Percent(30)) return;  // For later moves, or for nobody.
  for (const Object gate : random_.Shuffled(gates)) {
    if (has_.statuses && !events.empty()) {
      Try(Verb::kStatus, events[random_.Below(events.size())]);
    }
    Try(With({Verb::kSet, {gate}},
             {{Option::kError, has_.failed_events && random_.Percent(40)}}));
  }
  if (!events.empty() && random_.Percent(60)) LearnOfEnd(queue, events.front());
}

void Author::LongList(Object queue) {
  Step last = Work(queue);
  const std::uint32_t count = 9 + random_.Below(random_.Percent(80) ? 24 : 90);
  const Object other = Pick({Kind::kQueue}, queue).value_or(queue);
  for (std::uint32_t i = 0; i < count; ++i) {
    const Object chosen = random_.Percent(50) ? queue : other;
    const Step step =
        random_.Percent(20) ? Work(chosen) : Step{Verb::kMarker, {chosen}};
    if (step.verb == Verb::kMap) continue;
    if (const auto event = Tracked(step)) last.after.push_back(*event);
  }
  last.after = random_.Shuffled(last.after);
  Try(Verb::kFlush, other);
  Submit(last);
  if (!last.after.empty() && random_.Percent(30))
    Try({Verb::kWait, last.after});
  if (random_.Percent(30)) return;
  for (const Object event : last.after) Release(event);
}

// The destructor callback may be the only sign that the work has ended.
void Author::HostArray(Object queue) {
  const auto buffer =
      Make(Verb::kBuffer, Kind::kBuffer, {StateOf(queue).context},
           {{Option::kFlags, CL_MEM_USE_HOST_PTR}});
  if (!buffer) return;
  Try(With({Verb::kDestructor, {*buffer}}, {{Option::kFree, 1}}));
  Try(Producer(queue, *buffer));
  if (random_.Percent(50)) Try({Verb::kRead, {queue, *buffer}});
  if (random_.Percent(20)) return;
  Release(buffer);
  Try(Verb::kFlush, queue);
  if (random_.Percent(70)) Try(Verb::kAwait, buffer);
}

void Author::CommandBuffer(Object queue) {
  const Object context = StateOf(queue).context;
  const auto kernel = Pick({Kind::kKernel}, queue);
  const auto out = Pick({Kind::kBuffer}, queue);
  if (!kernel || !out) return;
  const auto recording =
      Make(Verb::kCommandBuffer, Kind::kCommandBuffer, {queue});
  if (!recording) return;
  SetArguments(*kernel, out);
  Try({Verb::kArgument, {*kernel, *out}});
  for (std::uint32_t left = 1 + random_.Below(2); left > 0; --left) {
    Try(With({Verb::kRecord, {*recording, *kernel}},
             {{Option::kValue, Value()},
              {Option::kMicroseconds,
               random_.OneOf<std::uint64_t>({0, 2000, 10'000})}}));
  }
  Try(Verb::kFinalize, recording);
  for (std::uint32_t left = 1 + random_.Below(2); left > 0; --left) {
    Object runner = queue;
    if (random_.Percent(50)) {
      runner = Make(Verb::kQueue, Kind::kQueue, {context},
                    {{Option::kFlags, StateOf(queue).flags}})
                   .value_or(queue);
    }
    Step run{Verb::kRun, {runner, *recording}};
    if (const auto event = Pick({Kind::kEvent}, queue);
        event && has_.gates && random_.Percent(50)) {
      run.after = {*event};
    }
    if (random_.Percent(50)) run.made = Next(Kind::kEvent);
    if (!Try(run)) return;
    if (random_.Percent(70)) Try({Verb::kRead, {runner, *out}});
    if (left > 1 || random_.Percent(40)) LearnOfEnd(runner, run.made);
  }
  for (const Object object :
       random_.Shuffled<Object>({*recording, *kernel, queue})) {
    if (random_.Percent(30)) Release(object);
  }
}

void Author::ShortLivedSvm(Object queue) {
  const auto svm = Make(Verb::kSvm, Kind::kSvm, {StateOf(queue).context});
  if (!svm) return;
  std::optional<Object> event = Tracked(Producer(queue, *svm));
  if (event && random_.Percent(60)) {
    Step read{Verb::kRead, {queue, *svm}};
    read.after = {*event};
    event = Tracked(read);
  }
  if (has_.gates && random_.Percent(30)) Gates(queue);
  LearnOfEnd(queue, event);
  Release(svm);
}

// A buffer and what lies in it, each with a command, released in any order.
void Author::Views(Object queue) {
  const Object context = StateOf(queue).context;
  const auto parent = Make(Verb::kBuffer, Kind::kBuffer, {context},
                           {{Option::kSize, 2 * kHalfBuffer}});
  if (!parent) return;
  std::vector<Object> family = {*parent};
  for (std::uint32_t left = 1 + random_.Below(2); left > 0; --left) {
    const auto view =
        has_.images && random_.Percent(40)
            ? Make(Verb::kImage, Kind::kImage, {*parent})
            : Make(Verb::kSubBuffer, Kind::kBuffer, {*parent},
                   {{Option::kOffset, random_.Below(2) * kHalfBuffer},
                    {Option::kSize, kHalfBuffer}});
    if (view) family.push_back(*view);
  }
  std::optional<Object> gate;
  std::optional<Object> first;
  for (const Object member : random_.Shuffled(family)) {
    Step step = Producer(queue, member);
    if (!first) {
      first = Tracked(step);
      continue;
    }
    step.after = {*first};
    if (has_.gates && !gate)
      gate = Make(Verb::kUserEvent, Kind::kEvent, {context});
    if (gate) step.after.push_back(*gate);
    Try(step);
  }
  if (!has_.early_releases) Try(Verb::kSet, gate);
  for (const Object member : random_.Shuffled(family)) {
    if (random_.Percent(80)) Release(member);
  }
  if (random_.Percent(70)) Try(Verb::kWait, first);
  for (const Object member : random_.Shuffled(family)) {
    if (random_.Percent(50)) Try(Verb::kQuery, member);
    if (random_.Percent(50)) Try({Verb::kRead, {queue, member}});
  }
  if (random_.Percent(70)) Try(Verb::kSet, gate);
}

void Author::WriteThroughMaps(Object queue) {
  const std::optional<Object> buffer = Pick({Kind::kBuffer}, queue);
  if (!buffer) return;
  const std::uint64_t size = random_.OneOf<std::uint64_t>({64, 1024});
  std::vector<std::uint64_t> offsets =
      random_.Shuffled<std::uint64_t>({0, size, 2 * size});
  offsets.resize(1 + random_.Below(2));
  for (const std::uint64_t offset : offsets) {
    const Step map =
        With({Verb::kMap, {queue, *buffer}},
             {{Option::kOffset, offset},
              {Option::kSize, size},
              {Option::kFlags, random_.OneOf<std::uint64_t>(
                                   {CL_MAP_WRITE, CL_MAP_READ | CL_MAP_WRITE,
                                    CL_MAP_WRITE_INVALIDATE_REGION})},
              {Option::kBlocking, random_.Percent(70)}});
    Submit(map);
    if (!map.Waits()) Try(Verb::kFinish, queue);
  }
  Unmap();
  LearnOfEnd(queue, Tracked({Verb::kRead, {queue, *buffer}}));
}

// Data goes to the device and back.
void Author::RoundTrip(Object queue) {
  const auto memory = Pick({Kind::kBuffer, Kind::kImage, Kind::kSvm}, queue);
  if (!memory) return;
  std::optional<Object> event = Tracked(Producer(queue, *memory));
  for (const Verb verb : {Verb::kWrite, Verb::kRead}) {
    if (!event) return;
    if (verb == Verb::kWrite && !has_.regions) continue;
    Step step{verb, {queue, *memory}};
    step.after = {*event};
    if (verb == Verb::kWrite) step[Option::kValue] = Value();
    if (has_.regions && (verb == Verb::kWrite || random_.Percent(50)))
      Narrow(step);
    event = Tracked(step);
  }
  LearnOfEnd(queue, event);
}

// Work whose result nobody waits for, and perhaps a command behind it that
// will never run.
void Author::Abandon(Object queue) {
  const Object context = StateOf(queue).context;
  if (has_.command_buffers && random_.Percent(60)) return CommandBuffer(queue);
  const auto buffer = Make(Verb::kBuffer, Kind::kBuffer, {context});
  if (!buffer) return;
  Step read{Verb::kRead, {queue, *buffer}};
  if (const auto event = Tracked(Producer(queue, *buffer)))
    read.after = {*event};
  Try(read);
  if (!has_.gates || random_.Percent(40)) return;
  Step last{Verb::kMarker, {queue}};
  for (std::uint32_t left = 1 + random_.Below(2); left > 0; --left) {
    if (const auto gate = Make(Verb::kUserEvent, Kind::kEvent, {context}))
      last.after.push_back(*gate);
  }
  if (random_.Percent(50)) last.made = Next(Kind::kEvent);
  if (!Try(last)) return;
  if (has_.callbacks && random_.Percent(40)) Try(Verb::kCallback, last.made);
  for (const Object gate : last.after) {
    if (random_.Percent(70))
      Try(With({Verb::kSet, {gate}}, {{Option::kError, 1}}));
  }
}

}  // namespace clguard::scripts
