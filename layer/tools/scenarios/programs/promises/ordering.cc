// A command runs after all that it must follow, and a call that waits returns
// after all that it waits for.

#include <deque>

#include "layer/tools/scenarios/programs/promises/commands.h"

namespace clguard::scenarios {
namespace {

// `subject` is on `queue`, and must wait for `what`, which `gate` holds back.
// `event` is its own, if it has one.
void ExpectHeld(const Subject& subject, cl_event event, cl_command_queue queue,
                Gate& gate, const std::string& what) {
  const std::string& name = subject.kind.name;
  CHECK(clFlush(queue));
  LetDriverRun();
  const bool ran =
      subject.HasLeftTrace() || (event != nullptr && HasStarted(event));
  const bool waited =
      Promise(!ran || !gate.IsClosed(), name + " did not wait for " + what);
  gate.Open();
  // A clFinish that returns early is for its own scenario to name.
  Event marker;
  if (event == nullptr) {
    EnqueueMarker(queue, {}, marker.Out());
    CHECK(clFlush(queue));
  }
  AwaitEnd(event == nullptr ? marker : event, name);
  CHECK(clFinish(queue));
  Promise(!waited || subject.HasRightResult(),
          name + " gave wrong data after waiting for " + what);
}

// A user event that has been set.
cl_event Done() {
  static cl_event event = [] {
    cl_event created = rig.NewUserEvent();
    CHECK(clSetUserEventStatus(created, CL_COMPLETE));
    return created;
  }();
  return event;
}

PROMISES("commands-wait-for-user-event") {
  for (cl_command_queue queue : NewQueueOfEachMode()) {
    for (const Kind& kind : Kinds()) {
      Subject subject(kind);
      Gate gate;
      Event event;
      subject.Enqueue(queue, {gate}, event.Out());
      ExpectHeld(subject, event, queue, gate,
                 "the user event in its wait list");
    }
  }
}

// The others are set before the enqueue or after it, in turn.
void ExpectWaitForOneOf(const Kind& kind, cl_command_queue queue,
                        std::size_t length, std::size_t position,
                        bool others_are_done) {
  Subject subject(kind);
  Gate gate;
  std::deque<Event> others;
  WaitList list(length, Done());
  for (std::size_t i = 0; i < length; ++i) {
    if (i == position) {
      list[i] = gate;
    } else if (!others_are_done) {
      list[i] = others.emplace_back(rig.NewUserEvent());
    }
  }
  Event event;
  subject.Enqueue(queue, list, event.Out());
  std::ranges::fill(list, Done());  // The driver must have its own copy.
  for (const Event& it : others) CHECK(clSetUserEventStatus(it, CL_COMPLETE));
  ExpectHeld(subject, event, queue, gate,
             "event " + std::to_string(position + 1) + " of the " +
                 std::to_string(length) + " in its wait list");
}

PROMISES("commands-wait-for-whole-list") {
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  for (const Kind& kind : Kinds()) {
    ExpectWaitForOneOf(kind, queues.front(), 2, 0, false);
    ExpectWaitForOneOf(kind, queues.back(), 2, 1, true);
    ExpectWaitForOneOf(kind, queues.front(), 3, 1, true);
    ExpectWaitForOneOf(kind, queues.back(), 3, 2, false);
  }
  // Past the sizes that a fixed array or a narrow counter would have.
  for (const cl_command_type type : std::initializer_list<cl_command_type>{
           CL_COMMAND_NDRANGE_KERNEL, CL_COMMAND_READ_BUFFER, CL_COMMAND_MARKER,
           CL_COMMAND_BARRIER}) {
    if (std::ranges::count(Kinds(), type, &Kind::type) == 0) continue;
    for (const std::size_t position : {0U, 4U, 8U, 16U, 32U, 64U, 256U, 299U}) {
      ExpectWaitForOneOf(KindOf(type), queues.front(), 300, position, false);
    }
  }
}

PROMISES("commands-wait-for-other-commands") {
  cl_command_queue other = rig.NewQueue();
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  for (const Kind& kind : Kinds()) {
    for (cl_command_queue queue : queues) {
      // On an in-order queue the list would add nothing to the queue's order.
      for (cl_command_queue feeder : {other, queue}) {
        if (feeder == queues.front()) continue;
        Subject subject(kind);
        Gate gate;
        Event fed;
        Event event;
        subject.Feed(feeder, {gate}, fed.Out());
        CHECK(clFlush(feeder));
        subject.Enqueue(queue, {fed}, event.Out());
        ExpectHeld(subject, event, queue, gate,
                   feeder == other
                       ? "another queue's command in its wait list"
                       : "its own queue's command in its wait list");
      }
    }
    // And the other way round: others can wait for it.
    Subject first(kind);
    Subject second(KindOf(CL_COMMAND_READ_BUFFER));
    Gate gate;
    Event before;
    Event after;
    first.Enqueue(other, {gate}, before.Out());
    CHECK(clFlush(other));
    second.Enqueue(queues.front(), {before}, after.Out());
    ExpectHeld(second, after, queues.front(), gate,
               "the event of " + kind.name);
    CHECK(clFinish(other));
  }
}

PROMISES("in-order-queue-keeps-order") {
  cl_command_queue queue = NewQueueOfEachMode().front();
  for (const Kind& kind : Kinds()) {
    // Drivers take shortcuts where there is no event, or no wait list.
    for (const bool has_list : {false, true}) {
      Subject subject(kind);
      Gate gate;
      Event event;
      subject.Feed(queue, {gate}, nullptr);
      if (has_list) CHECK(clFlush(queue));
      subject.Enqueue(queue, has_list ? WaitList{Done()} : WaitList{},
                      event.Out());
      ExpectHeld(subject, event, queue, gate,
                 "the command before it on an in-order queue");
    }
    for (const Kind* next : {&kind, &KindOf(CL_COMMAND_NDRANGE_KERNEL)}) {
      Subject first(kind);
      Subject second(*next);
      Gate gate;
      Event event;
      first.Enqueue(queue, {gate}, nullptr);
      second.Enqueue(queue, {}, next == &kind ? event.Out() : nullptr);
      ExpectHeld(second, event, queue, gate,
                 kind.name + " before it on an in-order queue");
    }
  }
}

// Commands that share memory, with more in flight than a driver's ring holds.
PROMISES("long-backlog-keeps-order") {
  constexpr cl_int kRounds = 1500;
  cl_kernel add = CREATE(clCreateKernel, rig.program, "add_one");
  SetArgument(add, 0, rig.buffer);
  CHECK(rig.Launch(add));
  CHECK(clFinish(rig.queue));
  std::vector<cl_int> seen(kRounds, -1);
  const std::array<cl_int, kItems> zeros{};
  Gate gate;
  const WaitList list = {gate};
  CHECK(clEnqueueWriteBuffer(rig.queue, rig.buffer, CL_FALSE, 0, kBytes,
                             zeros.data(), 1, list.data(), nullptr));
  for (cl_int& item : seen) {
    CHECK(rig.Launch(add));
    CHECK(clEnqueueReadBuffer(rig.queue, rig.buffer, CL_FALSE, 0, sizeof item,
                              &item, 0, nullptr, nullptr));
  }
  gate.Open();
  CHECK(clFinish(rig.queue));
  cl_int expected = 0;
  for (const cl_int item : seen) {
    Promise(item == ++expected || IgnoringResults(),
            "a long backlog's commands did not run once each and in order");
  }
}

// `barrier` enqueues one that must follow the event that it is given.
void ExpectBarrierToHold(
    const std::string& name, bool of_markers,
    const std::function<void(cl_command_queue, const WaitList&)>& barrier) {
  cl_command_queue queue = NewOutOfOrderQueue();
  const Kind& filler = KindOf(CL_COMMAND_COPY_BUFFER);
  for (const Kind& kind : Kinds()) {
    if (of_markers !=
        (kind.type == CL_COMMAND_MARKER || kind.type == CL_COMMAND_BARRIER)) {
      continue;
    }
    // Next to the barrier and with no list, or further on and with one.
    for (const bool is_next : {true, false}) {
      Subject between(filler);
      Subject subject(kind);
      Gate gate;
      Event fed;
      Event event;
      subject.Feed(queue, {gate}, fed.Out());
      barrier(queue, {fed});
      if (!is_next) between.Enqueue(queue, {}, nullptr);
      subject.Enqueue(queue, is_next ? WaitList{} : WaitList{Done()},
                      event.Out());
      ExpectHeld(subject, event, queue, gate, name + " before it");
    }
  }
}

void ExpectBarriersToHold(bool markers) {
  ExpectBarrierToHold("clEnqueueBarrier", markers,
                      [](cl_command_queue queue, const WaitList&) {
                        CHECK(clEnqueueBarrier(queue));
                      });
  if (!HasVersion(120)) return;
  ExpectBarrierToHold(
      "a barrier with no wait list", markers,
      [](cl_command_queue queue, const WaitList&) {
        CHECK(clEnqueueBarrierWithWaitList(queue, 0, nullptr, nullptr));
      });
  ExpectBarrierToHold(
      "a barrier with a wait list", markers,
      [](cl_command_queue queue, const WaitList& list) {
        Event event;
        CHECK(clEnqueueBarrierWithWaitList(queue, 1, list.data(), event.Out()));
      });
}

PROMISES("barrier-holds-later-commands") { ExpectBarriersToHold(false); }

PROMISES("barrier-holds-later-markers") { ExpectBarriersToHold(true); }

PROMISES("enqueued-wait-holds-later-commands") {
  ExpectBarrierToHold("clEnqueueWaitForEvents", false,
                      [](cl_command_queue queue, const WaitList& list) {
                        CHECK(clEnqueueWaitForEvents(queue, 1, list.data()));
                      });
}

PROMISES("marker-waits-for-earlier-commands") {
  Needs(HasVersion(120), "OpenCL 1.2");
  using Enqueue = cl_int (*)(cl_command_queue, cl_event*);
  const std::pair<std::string, Enqueue> markers[] = {
      {"clEnqueueMarker",
       [](cl_command_queue queue, cl_event* event) {
         return clEnqueueMarker(queue, event);
       }},
      {"a marker with no wait list",
       [](cl_command_queue queue, cl_event* event) {
         return clEnqueueMarkerWithWaitList(queue, 0, nullptr, event);
       }},
      {"a barrier with no wait list",
       [](cl_command_queue queue, cl_event* event) {
         return clEnqueueBarrierWithWaitList(queue, 0, nullptr, event);
       }}};
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  const Kind& filler = KindOf(CL_COMMAND_COPY_BUFFER);
  std::size_t turn = 0;
  for (const Kind& kind : Kinds()) {
    for (const auto& [name, enqueue] : markers) {
      // The held command is the first, the second or the last of three, and
      // each marker meets each position on each queue.
      const std::size_t position = (turn + turn / 3) % 3;
      cl_command_queue queue = turn++ % 4 == 0 ? queues.front() : queues.back();
      Subject fillers[] = {Subject(filler), Subject(filler)};
      Subject subject(kind);
      Gate gate;
      for (std::size_t i = 0; i < 3; ++i) {
        if (i == position) subject.Enqueue(queue, {gate}, nullptr);
        if (i < 2) fillers[i].Enqueue(queue, {}, nullptr);
      }
      Event marker;
      CheckCall(enqueue(queue, marker.Out()), name.c_str());
      CHECK(clFlush(queue));
      LetDriverRun();
      Promise(StatusOf(marker) > CL_COMPLETE || !gate.IsClosed(),
              name + " did not wait for an earlier " + kind.name);
      gate.Open();
      AwaitEnd(marker, name);
      CHECK(clFinish(queue));
    }
  }
}

void ExpectBlocking(bool writes) {
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  for (const Kind& kind : Kinds()) {
    if (!kind.CanBlock() || kind.WritesFromHost() != writes) continue;
    for (int round = 0; round < 6; ++round) {
      // Held by the queue's order, or by its wait list.
      const bool has_list = round % 3 != 0;
      cl_command_queue queue = round % 3 == 2 ? queues.back() : queues.front();
      Subject subject(kind);
      Gate gate;
      Event fed;
      Event event;
      subject.Feed(queue, {gate}, fed.Out());
      const bool blocked = gate.Blocks([&] {
        subject.Enqueue(queue, has_list ? WaitList{fed} : WaitList{},
                        round % 2 == 0 ? event.Out() : nullptr, CL_TRUE);
      });
      if (Promise(blocked, "a blocking " + kind.name +
                               " returned before its command could run")) {
        Promise(writes || subject.HasRightResult(),
                "a blocking " + kind.name + " returned without the data");
      }
      CHECK(clFinish(queue));
    }
  }
}

PROMISES("blocking-reads-wait") { ExpectBlocking(false); }

PROMISES("blocking-writes-wait") {
  // Earlier versions of the text let the driver copy the data and return.
  Needs(HasVersion(300), "OpenCL 3.0");
  ExpectBlocking(true);
}

PROMISES("finish-waits-for-every-command") {
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  std::size_t turn = 0;
  for (const Kind& kind : Kinds()) {
    for (cl_command_queue queue : {queues.front(), queues.back()}) {
      const bool flushes = ++turn % 3 == 0;
      Subject later(KindOf(CL_COMMAND_COPY_BUFFER));
      Subject subject(kind);
      Gate gate;
      Event event;
      subject.Enqueue(queue, {gate}, event.Out());
      // It may end first, and then the last command says nothing of the rest.
      if (queue != queues.front()) later.Enqueue(queue, {}, nullptr);
      if (flushes) CHECK(clFlush(queue));
      const bool blocked = gate.Blocks([&] { CHECK(clFinish(queue)); });
      Promise(blocked && StatusOf(event) == CL_COMPLETE,
              flushes ? "clFinish did not wait for commands that were flushed"
                      : "clFinish did not wait for " + kind.name);
      Event last;
      EnqueueMarker(queue, {}, last.Out());
      WaitFor({event, last});
    }
  }
  Subject subject(KindOf(CL_COMMAND_COPY_BUFFER));
  Gate gate;
  Event event;
  std::thread([&] {
    subject.Enqueue(queues.front(), {gate}, event.Out());
  }).join();
  Promise(gate.Blocks([&] { CHECK(clFinish(queues.front())); }),
          "clFinish did not wait for another thread's command");
  WaitFor({event});
}

PROMISES("wait-waits-for-every-event") {
  cl_command_queue queues[] = {rig.NewQueue(), rig.NewQueue(), rig.NewQueue()};
  const Kind& copy = KindOf(CL_COMMAND_COPY_BUFFER);
  for (std::size_t round = 0; round < 18; ++round) {
    const std::size_t position = round % 3;
    const bool is_user_event = round % 2 == 0;
    Subject subjects[] = {Subject(copy), Subject(copy), Subject(copy)};
    Gate gate;
    Event events[3];
    WaitList list;
    // No queue is flushed: the wait must do that.
    for (std::size_t i = 0; i < 3; ++i) {
      subjects[i].Enqueue(queues[i],
                          i == position ? WaitList{gate} : WaitList{},
                          events[i].Out());
      list.push_back(events[i]);
    }
    if (is_user_event) list[position] = gate;
    const bool blocked = gate.Blocks([&] { WaitFor(list); });
    Promise(blocked && StatusOf(list[position]) == CL_COMPLETE,
            "clWaitForEvents did not wait for event " +
                std::to_string(position + 1) + " of 3" +
                (is_user_event ? " which was a user event" : ""));
    for (cl_command_queue queue : queues) CHECK(clFinish(queue));
  }
  for (const std::size_t position : {4U, 16U, 64U, 298U}) {
    Gate gate;
    WaitList list(300, Done());
    list[position] = gate;
    Promise(gate.Blocks([&] { WaitFor(list); }),
            "clWaitForEvents did not wait for event " +
                std::to_string(position + 1) + " of 300");
  }
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    Gate gate;
    Event event;
    subject.Enqueue(queues[0], {gate}, event.Out());
    const bool blocked = gate.Blocks([&] { WaitFor({event}); });
    Promise(blocked && StatusOf(event) == CL_COMPLETE,
            "clWaitForEvents did not wait for " + kind.name);
    CHECK(clFinish(queues[0]));
  }
}

PROMISES("every-waiter-is-woken") {
  // Several commands and several threads wait for one event.
  const Kind& kind = KindOf(CL_COMMAND_COPY_BUFFER);
  constexpr std::size_t kWaiters = 6;
  std::vector<cl_command_queue> queues;
  std::deque<Subject> subjects;
  for (std::size_t i = 0; i < kWaiters; ++i) {
    queues.push_back(rig.NewQueue());
    subjects.emplace_back(kind);
  }
  Gate gate;
  std::deque<Event> events(kWaiters);
  for (std::size_t i = 0; i < kWaiters; ++i) {
    // One event may be in a list twice.
    subjects[i].Enqueue(queues[i], WaitList(1 + i % 2, gate), events[i].Out());
    CHECK(clFlush(queues[i]));
  }
  std::atomic<int> woken = 0;
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      WaitFor({gate});
      ++woken;
    });
  }
  gate.Blocks(
      [&] { static_cast<void>(Eventually([&] { return woken > 0; })); });
  if (!Promise(Eventually([&] { return woken == 3; }),
               "a user event did not wake every thread that waited for it")) {
    EndAtOnce();
  }
  for (std::thread& thread : threads) thread.join();
  for (std::size_t i = 0; i < kWaiters; ++i) {
    AwaitEnd(events[i], "one of several commands that waited for one event");
    CHECK(clFinish(queues[i]));
    Promise(
        subjects[i].HasRightResult(),
        "one of several commands that waited for one event gave wrong data");
  }
}

}  // namespace
}  // namespace clguard::scenarios
