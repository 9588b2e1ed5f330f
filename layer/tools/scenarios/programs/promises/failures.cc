// A user event that is set to an error ends the commands that wait for it.
//
// Once a command has been ended so, the specification lets its context fail any
// call. So each scenario enqueues all that it needs first, sets the error once,
// asks only its events from then on, and cleans nothing up.

#include <deque>

#include "layer/tools/scenarios/programs/promises/commands.h"
#include "layer/tools/scenarios/programs/promises/listener.h"

namespace clguard::scenarios {
namespace {

constexpr cl_int kFailure = -1234;
constexpr cl_int kNotYet = 1;  // No call gives it.

// A queue of its own keeps its failure from the others.
struct Victim {
  explicit Victim(const Kind& kind) : subject(kind) {}

  Subject subject;
  cl_command_queue queue = rig.NewQueue();
  Event event;
};

std::deque<Victim>& VictimOfEachKind() {
  auto& victims = Lasting<std::deque<Victim>>();
  for (const Kind& kind : Kinds()) victims.emplace_back(kind);
  return victims;
}

void FailAndFlush(cl_event gate, const std::deque<Victim>& victims) {
  Step("setting a user event to an error");
  CHECK(clSetUserEventStatus(gate, kFailure));
  for (const Victim& it : victims) clFlush(it.queue);
}

void ExpectTerminated(const Victim& victim, const std::string& cause) {
  const std::string& name = victim.subject.kind.name;
  Step(name);
  if (!Promise(
          Eventually([&] { return StatusOf(victim.event) <= CL_COMPLETE; }),
          name + " never ended after " + cause)) {
    return;
  }
  Promise(StatusOf(victim.event) < 0, name + " was CL_COMPLETE after " + cause);
  if (victim.subject.EndsOnHost()) {
    Promise(!victim.subject.HasLeftTrace(), name + " ran after " + cause);
  }
}

PROMISES("failed-event-ends-its-commands") {
  std::deque<Victim>& victims = VictimOfEachKind();
  cl_event gate = rig.NewUserEvent();
  cl_event fine = rig.NewUserEvent();
  std::size_t turn = 0;
  for (Victim& it : victims) {
    // An event that succeeds later must not make up for it.
    const WaitList lists[] = {{gate}, {fine, gate}, {gate, fine}};
    it.subject.Enqueue(it.queue, lists[turn++ % 3], it.event.Out());
  }
  CHECK(clSetUserEventStatus(gate, kFailure));
  clSetUserEventStatus(fine, CL_COMPLETE);
  for (const Victim& it : victims) clFlush(it.queue);
  for (const Victim& it : victims) {
    ExpectTerminated(it, "a user event in its wait list failed");
  }
  EndAtOnce();
}

PROMISES("failure-passes-down-wait-lists") {
  std::deque<Victim>& victims = VictimOfEachKind();
  cl_event gate = rig.NewUserEvent();
  cl_event before = gate;
  for (Victim& it : victims) {
    it.subject.Enqueue(it.queue, {before}, it.event.Out());
    before = it.event;
  }
  FailAndFlush(gate, victims);
  for (const Victim& it : victims) {
    ExpectTerminated(it, "a command in its wait list failed");
    // Those after it would only repeat this.
    if (StatusOf(it.event) >= CL_COMPLETE) break;
  }
  EndAtOnce();
}

PROMISES("failed-event-stays-failed") {
  std::deque<Victim>& victims = VictimOfEachKind();
  cl_event gate = rig.NewUserEvent();
  CHECK(clSetUserEventStatus(gate, kFailure));
  for (Victim& it : victims) {
    // To refuse the command is as good.
    if (it.subject.TryEnqueue(it.queue, {gate}, it.event.Out()) != CL_SUCCESS) {
      continue;
    }
    clFlush(it.queue);
    ExpectTerminated(it, "it was given a user event that had already failed");
  }
  EndAtOnce();
}

void ExpectErrorCallback(const Listener& listener, const std::string& owner) {
  if (Promise(listener.Comes(), "the callback of " + owner + " never came")) {
    Promise(listener.given_status < 0,
            "the callback of " + owner + " was not given an error");
  }
}

PROMISES("failed-commands-call-back") {
  std::deque<Victim>& victims = VictimOfEachKind();
  cl_event gate = rig.NewUserEvent();
  std::vector<std::pair<const Listener*, std::string>> listeners = {
      {&Listener::On(gate, CL_COMPLETE), "a failed user event"}};
  for (Victim& it : victims) {
    it.subject.Enqueue(it.queue, {gate}, it.event.Out());
    listeners.emplace_back(&Listener::On(it.event, CL_COMPLETE),
                           "a failed " + it.subject.kind.name);
  }
  FailAndFlush(gate, victims);
  for (const auto& [it, owner] : listeners) ExpectErrorCallback(*it, owner);
  listeners.emplace_back(&Listener::On(gate, CL_COMPLETE),
                         "a user event that had already failed");
  ExpectErrorCallback(*listeners.back().first, listeners.back().second);
  for (const auto& [it, owner] : listeners) {
    Promise(it->calls <= 1, "the callback of " + owner + " came twice");
  }
  EndAtOnce();
}

PROMISES("failed-event-fails-waits") {
  const auto expect_error = [](const WaitList& list, const std::string& what) {
    Step("a wait for " + what);
    Promise(clWaitForEvents(CountOf(list), FirstOf(list)) ==
                CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            "clWaitForEvents did not give the error for " + what);
  };
  cl_event fine = rig.NewUserEvent();
  CHECK(clSetUserEventStatus(fine, CL_COMPLETE));
  Gate alone(kFailure);
  alone.Blocks([&] { expect_error({alone}, "a user event that fails"); });
  expect_error({alone}, "a user event that has failed");
  expect_error({alone, fine}, "a list that starts with a failed event");
  expect_error({fine, alone}, "a list that ends with a failed event");

  Victim victim(KindOf(CL_COMMAND_NDRANGE_KERNEL));
  Gate gate(kFailure);
  victim.subject.Enqueue(victim.queue, {gate}, victim.event.Out());
  gate.Blocks([&] { expect_error({victim.event}, "a command that fails"); });
  EndAtOnce();
}

PROMISES("failed-event-fails-blocking-calls") {
  for (const Kind& kind : Kinds()) {
    // The specification names this error for these.
    if (!kind.CanBlock() || (kind.WritesFromHost() && !HasVersion(300))) {
      continue;
    }
    // The last one's context may be gone.
    rig.context =
        CREATE(clCreateContext, nullptr, 1, &rig.device, nullptr, nullptr);
    rig.queue = rig.NewQueue();
    Subject& subject = Lasting<std::deque<Subject>>().emplace_back(kind);
    cl_event failed = rig.NewUserEvent();
    CHECK(clSetUserEventStatus(failed, kFailure));
    // A driver that misses the failure waits for ever.
    auto& error = Lasting<std::atomic<cl_int>>();
    error = kNotYet;
    std::thread([&subject, &error, failed] {
      error = subject.TryEnqueue(rig.queue, {failed}, nullptr, CL_TRUE);
    }).detach();
    if (!Promise(Eventually([&] { return error != kNotYet; }),
                 "a blocking " + kind.name + " waited for a failed event")) {
      break;
    }
    Promise(error == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            "a blocking " + kind.name +
                " did not give the error of an event in its wait list");
  }
  EndAtOnce();
}

PROMISES("refused-commands-leave-nothing") {
  // An event of another context is the one fault that every command must see.
  cl_context other =
      CREATE(clCreateContext, nullptr, 1, &rig.device, nullptr, nullptr);
  cl_event foreign = CREATE(clCreateUserEvent, other);
  CHECK(clSetUserEventStatus(foreign, CL_COMPLETE));
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    const Deletions* deletions = nullptr;
    {
      Subject subject(kind);
      deletions = &subject.WatchMemory();
      const cl_int error = subject.TryEnqueue(queue, {foreign}, nullptr);
      CHECK(clFinish(queue));
      if (!Promise(error != CL_SUCCESS,
                   kind.name + " took an event of another context")) {
        continue;
      }
      Promise(!subject.HasLeftTrace(), kind.name + " ran although refused");
      subject.Enqueue(queue, {}, nullptr);
      CHECK(clFinish(queue));
      Promise(subject.HasRightResult(),
              kind.name + " gave wrong data after one was refused");
    }
    Promise(deletions->AllCome(),
            "a refused " + kind.name + " kept its memory objects");
  }
}

}  // namespace
}  // namespace clguard::scenarios
