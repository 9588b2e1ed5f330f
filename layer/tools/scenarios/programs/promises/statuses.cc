// What events say, and when, how often and with what callbacks are called.

#include <set>

#include "layer/tools/scenarios/programs/promises/commands.h"
#include "layer/tools/scenarios/programs/promises/listener.h"

namespace clguard::scenarios {
namespace {

constexpr cl_int kTriggers[] = {CL_SUBMITTED, CL_RUNNING, CL_COMPLETE};

template <typename Value>
Value AskEvent(cl_event event, cl_event_info name) {
  return Ask<Value>(clGetEventInfo, event, name);
}

bool HasOwnType(cl_event event, const Kind& kind) {
  const auto type = AskEvent<cl_command_type>(event, CL_EVENT_COMMAND_TYPE);
  // Since 2.0 a task is defined as a range of one, and before 3.0 this
  // migration had no type.
  return type == kind.type ||
         (kind.type == CL_COMMAND_TASK && type == CL_COMMAND_NDRANGE_KERNEL) ||
         (kind.type == CL_COMMAND_SVM_MIGRATE_MEM && !HasVersion(300));
}

PROMISES("events-describe-their-commands") {
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    Event event;
    subject.Enqueue(queue, {}, event.Out());
    // While the command is pending, and when the driver has let go of it.
    for (int round = 0; round < 2; ++round) {
      Promise(HasOwnType(event, kind),
              "the event of " + kind.name + " has the wrong command type");
      Promise(
          AskEvent<cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE) == queue &&
              AskEvent<cl_context>(event, CL_EVENT_CONTEXT) == rig.context,
          "the event of " + kind.name + " has the wrong queue or context");
      CHECK(clFinish(queue));
    }
  }
}

// Follows a flushed command to its end.
void ExpectStatusToAdvance(cl_event event, cl_int last,
                           const std::string& name) {
  const auto look = [&] {
    const cl_int status = StatusOf(event);
    Promise(status <= last && status >= CL_COMPLETE,
            "the status of " + name + " went backwards or became an error");
    last = status;
    return status <= CL_COMPLETE;
  };
  for (int i = 0; i < 100; ++i) look();
  Promise(Eventually(look), "clFlush did not bring " + name + " to its end");
  WaitFor({event});
  Promise(StatusOf(event) == CL_COMPLETE,
          "the status of " + name + " was not CL_COMPLETE after a wait");
}

PROMISES("statuses-only-advance") {
  for (cl_command_queue queue : NewQueueOfEachMode()) {
    for (const Kind& kind : Kinds()) {
      Subject subject(kind);
      Gate gate;
      Event event;
      subject.Enqueue(queue, {gate}, event.Out());
      const cl_int first = StatusOf(event);
      Promise(first == CL_QUEUED || first == CL_SUBMITTED || !gate.IsClosed(),
              "a waiting " + kind.name + " was neither queued nor submitted");
      CHECK(clFlush(queue));
      gate.Open();
      ExpectStatusToAdvance(event, first, kind.name);
    }
  }
  Step("a slow kernel");
  const Event slow(rig.EnqueueSlow(10));
  rig.Flush();
  ExpectStatusToAdvance(slow, CL_QUEUED, "a slow kernel");
}

PROMISES("blocking-calls-flush") {
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    if (!kind.CanBlock()) continue;
    Subject earlier(KindOf(CL_COMMAND_COPY_BUFFER));
    Subject subject(kind);
    Event before;
    Event own;
    earlier.Enqueue(queue, {}, before.Out());
    subject.Enqueue(queue, {}, own.Out(), CL_TRUE);
    Promise(Eventually([&] {
              return StatusOf(before) == CL_COMPLETE &&
                     StatusOf(own) == CL_COMPLETE;
            }),
            "a blocking " + kind.name + " did not flush its queue");
    CHECK(clFinish(queue));
  }
}

// A driver may batch some kinds of command apart from the others.
PROMISES("release-flushes-every-command") {
  for (const Kind& kind : Kinds()) {
    for (cl_command_queue queue : NewQueueOfEachMode()) {
      Subject subject(kind);
      Event event;
      subject.Enqueue(queue, {}, event.Out());
      CHECK(clReleaseCommandQueue(queue));
      // A wait would flush. A flush promises only submission, and on Intel's
      // CPU driver a released out-of-order queue may get no further without a
      // wait.
      Promise(Eventually([&] { return StatusOf(event) != CL_QUEUED; }),
              "a queue's release did not flush " + kind.name);
      WaitFor({event});
    }
  }
}

PROMISES("user-event-is-set-once") {
  for (const cl_int status : {CL_COMPLETE, -1234}) {
    const Event event(rig.NewUserEvent());
    Promise(StatusOf(event) == CL_SUBMITTED,
            "a new user event was not CL_SUBMITTED");
    Promise(AskEvent<cl_command_type>(event, CL_EVENT_COMMAND_TYPE) ==
                    CL_COMMAND_USER &&
                AskEvent<cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE) ==
                    nullptr &&
                AskEvent<cl_context>(event, CL_EVENT_CONTEXT) == rig.context,
            "a user event has the wrong command type or queue or context");
    Promise(clSetUserEventStatus(event, CL_RUNNING) == CL_INVALID_VALUE &&
                StatusOf(event) == CL_SUBMITTED,
            "a user event could be set to CL_RUNNING");
    CHECK(clSetUserEventStatus(event, status));
    Promise(StatusOf(event) == status,
            "a user event does not have the status that was set");
    for (const cl_int again : {CL_COMPLETE, -1}) {
      Promise(clSetUserEventStatus(event, again) == CL_INVALID_OPERATION &&
                  StatusOf(event) == status,
              "a user event could be set twice");
    }
  }
  Event command;
  rig.EnqueueFill(1, nullptr, command.Out());
  CHECK(clFinish(rig.queue));
  Promise(clSetUserEventStatus(command, CL_COMPLETE) == CL_INVALID_EVENT,
          "clSetUserEventStatus did not give CL_INVALID_EVENT for a command");
}

using Listeners = std::vector<const Listener*>;

Listeners Listen(cl_event event, int each) {
  Listeners listeners;
  for (int i = 0; i < each; ++i) {
    for (const cl_int trigger : kTriggers) {
      listeners.push_back(&Listener::On(event, trigger));
    }
  }
  return listeners;
}

void ExpectSilence(const Listeners& listeners, const Gate& gate,
                   const std::string& owner) {
  LetCallbacksRun();
  for (const Listener* it : listeners) {
    Promise(it->trigger == CL_SUBMITTED || it->calls == 0 || !gate.IsClosed(),
            it->Name() + " of " + owner + " came too early");
  }
}

// Calls `release` when all have come: none may come again for that.
void ExpectOneCallEach(const Listeners& listeners, const std::string& owner,
                       const std::function<void()>& release) {
  std::set<cl_int> silent;  // Triggers that are not worth another wait.
  for (const Listener* it : listeners) {
    if (silent.contains(it->trigger) ||
        !Promise(it->Comes(), it->Name() + " of " + owner + " never came")) {
      silent.insert(it->trigger);
      continue;
    }
    Promise(it->given_event == it->event,
            it->Name() + " of " + owner + " was given another event");
    Promise(it->given_status == it->trigger,
            it->Name() + " of " + owner + " was given another status");
  }
  release();
  LetCallbacksRun();
  for (const Listener* it : listeners) {
    Promise(it->calls <= 1, it->Name() + " of " + owner + " came twice");
  }
}

PROMISES("callbacks-come-once-when-due") {
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    Gate gate;
    Event event;
    subject.Enqueue(queue, {gate}, event.Out());
    // One event has more than a small array would hold.
    const Listeners listeners = Listen(event, &kind == &Kinds()[0] ? 40 : 2);
    CHECK(clFlush(queue));
    ExpectSilence(listeners, gate, kind.name);
    gate.Open();
    CHECK(clFinish(queue));
    ExpectOneCallEach(listeners, kind.name, [&] { event.Release(); });
  }
  Step("one callback that is set twice");
  Gate gate;
  Event event;
  rig.EnqueueFill(1, gate, event.Out());
  Listener& twice = Listener::On(event, CL_COMPLETE);
  CHECK(clSetEventCallback(event, CL_COMPLETE, Listener::Note, &twice));
  gate.Open();
  CHECK(clFinish(rig.queue));
  Promise(!twice.Comes() || Eventually([&] { return twice.calls > 1; }),
          "a callback that was set twice came once");
}

PROMISES("user-event-calls-back") {
  Gate gate;
  const Listeners listeners = Listen(gate, 2);
  ExpectSilence(listeners, gate, "a user event");
  gate.Open();
  ExpectOneCallEach(listeners, "a user event", [] {});
}

PROMISES("late-callbacks-still-come") {
  Event user(rig.NewUserEvent());
  CHECK(clSetUserEventStatus(user, CL_COMPLETE));
  ExpectOneCallEach(Listen(user, 2), "a user event that was already set",
                    [&] { user.Release(); });
  Event ended;
  rig.EnqueueFill(1, nullptr, ended.Out());
  const Listeners early = Listen(ended, 1);
  CHECK(clFinish(rig.queue));
  LetCallbacksRun();
  ExpectOneCallEach(Listen(ended, 2), "a command that had already ended",
                    [&] { ended.Release(); });
  for (const Listener* it : early) {
    Promise(it->calls <= 1, "a late callback made an earlier one come again");
  }
}

// Each callback is set at about the moment when its command ends.
PROMISES("racing-callbacks-come-once") {
  Subject subject(KindOf(CL_COMMAND_COPY_BUFFER));
  Listeners listeners;
  for (int i = 0; i < 500; ++i) {
    Event event;
    subject.Enqueue(rig.queue, {}, event.Out());
    rig.Flush();
    for (int polls = 0; polls < i % 50; ++polls) StatusOf(event);
    listeners.push_back(&Listener::On(event, CL_COMPLETE));
  }
  CHECK(clFinish(rig.queue));
  ExpectOneCallEach(listeners, "a released event whose command was ending",
                    [] {});
}

// Each link enqueues the next command, and the last one sets a user event.
struct Chain {
  static void CL_CALLBACK Link(cl_event event, cl_int, void* data) {
    auto& chain = *static_cast<Chain*>(data);
    if (StatusOf(event) != CL_COMPLETE) chain.saw_other_status = true;
    if (++chain.links > 4) return;
    if (chain.links == 4) {
      CHECK(clSetUserEventStatus(chain.end, CL_COMPLETE));
      return;
    }
    chain.Extend(nullptr);
    rig.Flush();
  }

  void Extend(cl_event gate) {
    cl_event event = nullptr;  // Never released: the callback asks it.
    CHECK(rig.Launch(rig.fill, gate, &event));
    CHECK(clSetEventCallback(event, CL_COMPLETE, Link, this));
  }

  cl_event end = rig.NewUserEvent();
  std::atomic<int> links = 0;
  std::atomic<bool> saw_other_status = false;
};

// A driver that holds a lock while it calls back waits for itself here.
void ExpectCallbackMayRelease() {
  Step("a callback that releases its event and its command's buffer");
  auto& deletions = Lasting<Deletions>();
  cl_mem buffer = rig.NewBuffer();
  deletions.Watch(buffer);
  Gate gate;
  const WaitList list = {gate};
  cl_event event = nullptr;
  CHECK(clEnqueueCopyBuffer(rig.queue, rig.buffer, buffer, 0, 0, kBytes, 1,
                            list.data(), &event));
  CHECK(clSetEventCallback(
      event, CL_COMPLETE,
      [](cl_event own, cl_int, void* memory) {
        CHECK(clReleaseMemObject(static_cast<cl_mem>(memory)));
        CHECK(clReleaseEvent(own));
      },
      buffer));
  gate.Open();
  CHECK(clFinish(rig.queue));
  Promise(deletions.AllCome(),
          "a buffer that a callback released was never deleted");
}

PROMISES("callbacks-may-enqueue") {
  rig.Compute();
  ExpectCallbackMayRelease();
  Step("callbacks that query, enqueue, flush and set a user event");
  auto& chain = Lasting<Chain>();
  // So the first callback comes from its command's end, and is not a late one.
  Gate gate;
  chain.Extend(gate);
  gate.Open();
  rig.Flush();
  // A driver may call back only when someone waits.
  if (!Promise(Eventually([&] {
                 CHECK(clFinish(rig.queue));
                 return StatusOf(chain.end) == CL_COMPLETE;
               }),
               "a chain of callbacks that enqueue commands stopped")) {
    EndAtOnce();
  }
  Promise(!chain.saw_other_status,
          "an event was not CL_COMPLETE inside its CL_COMPLETE callback");
}

cl_int AskTime(cl_event event, cl_profiling_info name, cl_ulong& time) {
  return clGetEventProfilingInfo(event, name, sizeof time, &time, nullptr);
}

bool HasNoTimes(cl_event event) {
  cl_ulong time = 0;
  return AskTime(event, CL_PROFILING_COMMAND_END, time) ==
         CL_PROFILING_INFO_NOT_AVAILABLE;
}

PROMISES("profiling-follows-the-command") {
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    if (kind.type == CL_COMMAND_SVM_FREE && !HasVersion(300)) continue;
    Subject subject(kind);
    Gate gate;
    Event event;
    subject.Enqueue(queue, {gate}, event.Out());
    Promise(HasNoTimes(event) || !gate.IsClosed(),
            "a command that had not run had profiling times");
    gate.Open();
    WaitFor({event});
    Promise(HasNoTimes(gate), "a user event had profiling times");
    std::array<cl_ulong, 4> times{};  // Queued, submitted, started, ended.
    bool has_all = true;
    for (cl_uint i = 0; i < times.size(); ++i) {
      has_all &= AskTime(event, CL_PROFILING_COMMAND_QUEUED + i, times[i]) ==
                 CL_SUCCESS;
    }
    if (Promise(has_all, kind.name + " had no profiling times at its end")) {
      Promise(IgnoringResults() ||
                  (times.front() != 0 && std::ranges::is_sorted(times)),
              "the profiling times of " + kind.name + " were out of order");
    }
  }
  Step("the times of a slow kernel and of the next");
  const Event slow(rig.EnqueueSlow(5));
  Event next;
  rig.EnqueueFill(1, nullptr, next.Out());
  WaitFor({slow, next});
  cl_ulong started = 0;
  cl_ulong ended = 0;
  cl_ulong next_started = 0;
  CHECK(AskTime(slow, CL_PROFILING_COMMAND_START, started));
  CHECK(AskTime(slow, CL_PROFILING_COMMAND_END, ended));
  CHECK(AskTime(next, CL_PROFILING_COMMAND_START, next_started));
  Promise(ended > started || IgnoringResults(), "a slow kernel took no time");
  Promise(next_started >= ended || IgnoringResults(),
          "a kernel's times overlap the last one's on an in-order queue");
  Step("a queue without profiling");
  Subject subject(KindOf(CL_COMMAND_COPY_BUFFER));
  Event event;
  subject.Enqueue(NewQueueOfEachMode().front(), {}, event.Out());
  WaitFor({event});
  Promise(HasNoTimes(event), "a queue without profiling gave times");
}

// CL_BUILD_NONE if the query fails.
cl_build_status BuildStatusOf(cl_program program) {
  cl_build_status status = CL_BUILD_NONE;
  clGetProgramBuildInfo(program, rig.device, CL_PROGRAM_BUILD_STATUS,
                        sizeof status, &status, nullptr);
  return status;
}

struct BuildListener {
  static void CL_CALLBACK Note(cl_program program, void* data) {
    auto& listener = *static_cast<BuildListener*>(data);
    listener.program = program;
    listener.status = BuildStatusOf(program);
    ++listener.calls;
  }

  std::atomic<cl_program> program = nullptr;
  std::atomic<cl_build_status> status = CL_BUILD_NONE;
  std::atomic<int> calls = 0;
};

// `start` begins the work, and returns its program.
cl_program ExpectBuildCallback(
    const std::string& name, cl_build_status outcome,
    const std::function<cl_program(BuildListener*)>& start) {
  Step(name);
  auto& listener = Lasting<BuildListener>();
  cl_program program = start(&listener);
  // A compiler may take longer than anything else does.
  while (listener.calls == 0 &&
         BuildStatusOf(program) == CL_BUILD_IN_PROGRESS) {
    SleepFor(1);
  }
  if (Promise(Eventually([&] { return listener.calls != 0; }),
              "the callback of " + name + " never came")) {
    Promise(listener.program == program && listener.status == outcome,
            "the callback of " + name + " did not see the outcome");
    LetCallbacksRun();
    Promise(listener.calls == 1, "the callback of " + name + " came twice");
  }
  return program;
}

PROMISES("build-callbacks-come-once") {
  const auto build = [](cl_program program, BuildListener* listener) {
    // It may give the outcome, or only say that the build has begun.
    clBuildProgram(program, 1, &rig.device, "", BuildListener::Note, listener);
    return program;
  };
  ExpectBuildCallback("a build", CL_BUILD_SUCCESS, [&](BuildListener* it) {
    return build(rig.NewProgram(), it);
  });
  ExpectBuildCallback(
      "a build that fails", CL_BUILD_ERROR, [&](BuildListener* it) {
        const char* text = "#error It is meant to fail.\n";
        return build(
            CREATE(clCreateProgramWithSource, rig.context, 1, &text, nullptr),
            it);
      });
}

PROMISES("link-callbacks-come-once") {
  Needs(HasVersion(120) && AskDevice<cl_bool>(CL_DEVICE_LINKER_AVAILABLE),
        "a linker");
  cl_program compiled = ExpectBuildCallback(
      "clCompileProgram", CL_BUILD_SUCCESS, [](BuildListener* it) {
        cl_program program = rig.NewProgram();
        CHECK(clCompileProgram(program, 1, &rig.device, "", 0, nullptr, nullptr,
                               BuildListener::Note, it));
        return program;
      });
  ExpectBuildCallback(
      "clLinkProgram", CL_BUILD_SUCCESS, [&](BuildListener* it) {
        // A library takes far less time than an executable.
        return CREATE(clLinkProgram, rig.context, 1, &rig.device,
                      "-create-library", 1, &compiled, BuildListener::Note, it);
      });
}

}  // namespace
}  // namespace clguard::scenarios
