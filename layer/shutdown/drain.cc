#include "layer/shutdown/drain.h"

#include "layer/objects/handle_status.h"
#include "layer/objects/stalls.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

using objects::Hold;
using objects::PendingCallback;
using objects::QueueWork;
using platform::Clock;
using Trigger = PendingCallback::Trigger;

constinit std::atomic<int> helpers = 0;

struct Helper {
  Helper() { ++helpers; }
  ~Helper() { --helpers; }
};

template <class Action>
void ForEachHeldQueue(Action action) {
  for (QueueWork* work : objects::AllQueues()) {
    if (const Hold queue = work->HoldQueue()) action(*work);
  }
}

bool HasWorkToFinish(const QueueWork& work, Stage stage) {
  if (!work.Busy() || work.queue() == nullptr ||
      (stage == Stage::kProgramGone && NeedsFlushToFinish(work))) {
    return false;
  }
  return !work.Stalled() || HasWorkBeforeStall(work) ||
         (work.Unflushed() && !work.driver().synchronous);
}

enum class MayQuery : bool { kNo, kYes };

Due WhenDue(const PendingCallback& callback, Stage stage, MayQuery may_query) {
  const Trigger trigger = callback.trigger;
  // Waiting for the queues covers their own commands.
  if (trigger == Trigger::kCommand) return Due::kNo;
  const Due due = WhenDueUnasked(callback);
  if (due == Due::kNo || trigger == Trigger::kBuild) return due;
  if (trigger == Trigger::kDestructor) {
    return stage == Stage::kProgramAlive ? Due::kPerhaps : Due::kNo;
  }
  // It will be dropped, but until then the driver's thread is using the event.
  if (stage == Stage::kProgramGone) return Due::kPerhaps;
  return may_query == MayQuery::kYes &&
                 objects::EventStatus(
                     objects::HandleOf<cl_event>(*callback.hold)) < 0
             ? Due::kPerhaps
             : Due::kYes;
}

bool CallsInProgress(Stage stage) {
  return OthersInside(stage == Stage::kProgramGone ? Stalled::kCount
                                                   : Stalled::kIgnore);
}

// A running callback can enqueue, and a command can start a callback, so this
// looks at the threads both before and after the rest.
Due Outstanding(Stage stage, MayQuery may_query) {
  if (CallsInProgress(stage)) return Due::kYes;
  Due callbacks = Due::kNo;
  for (const auto& callback : objects::AllCallbacks()) {
    callbacks = std::max(callbacks, WhenDue(*callback, stage, may_query));
    if (callbacks == Due::kYes) break;
  }
  if (CallsInProgress(stage) || AnyQueue([&](QueueWork& work) {
        return work.Closing() || HasWorkToFinish(work, stage);
      })) {
    return Due::kYes;
  }
  return callbacks;
}

void Finish(QueueWork& work) {
  if (work.Stalled()) return WaitForWorkBeforeStall(work);
  const std::uint64_t count = work.enqueued();
  const objects::TrackedEvent marker(
      EnqueueMarker(work.handle(), work.driver()));
  // A queue that takes no marker, as after a failed command, gets clFinish.
  if (cl_event event = marker.get()) {
    objects::own.clWaitForEvents(1, &event);
  } else {
    objects::own.clFinish(work.handle());
  }
  work.NoteFinished(count);
}

bool WaitUntilQuiet(Stage stage, Clock::time_point deadline) {
  const bool flushes = stage == Stage::kProgramAlive;
  // A thread that is inside a call may be waiting for unflushed work.
  ForEachHeldQueue([&](QueueWork& work) {
    if (flushes && work.Unflushed() && !work.driver().synchronous) work.Flush();
  });
  const auto has_work = [&](const QueueWork& work) {
    return HasWorkToFinish(work, stage);
  };
  Clock::time_point last_busy = Clock::now();
  return platform::WaitUntil(deadline, [&] {
    if (CallsInProgress(stage)) return false;
    if (AnyQueue(has_work)) {
      // All flushes come before any wait: one queue may be waiting for another.
      if (flushes) FlushQueues();
      ForEachHeldQueue([&](QueueWork& work) {
        if (Clock::now() < deadline && has_work(work)) Finish(work);
      });
      last_busy = Clock::now();
    }
    if (Clock::now() >= deadline) return false;
    const Due due = Outstanding(stage, MayQuery::kYes);
    if (due == Due::kYes) last_busy = Clock::now();
    return due == Due::kNo || (due == Due::kPerhaps &&
                               Clock::now() >= std::min(last_busy + kPatience,
                                                        deadline - kPatience));
  });
}

// From glibc 2.41 on, a second call of exit() waits for the first for ever.
bool CallbackIsBlockedInExit() {
  return ExitHasBegun() && AnyOtherThread([](const ThreadState& thread) {
           return thread.depth != 0 && thread.drivers_own &&
                  platform::IsBlockedInExit(thread.id);
         });
}

}  // namespace

Drained Drain(Stage stage, Clock::time_point deadline) {
  if (!platform::WaitUntil(deadline, [] { return helpers == 0; })) {
    return Drained::kTimedOut;
  }
  // A queue may have commands that the layer did not count.
  if (stage == Stage::kProgramAlive &&
      objects::MayBeMadeUnseen(objects::Kind::kEvent)) {
    ForEachHeldQueue([](QueueWork& work) { work.AddCommand(false); });
  }
  if (Outstanding(stage, MayQuery::kNo) == Due::kNo) return Drained::kQuiet;
  const auto quiet = std::make_shared<std::atomic<bool>>(false);
  bool exited = false;
  if (RunInDriver(
          deadline, [=] { *quiet = WaitUntilQuiet(stage, deadline); },
          [&] { return exited = CallbackIsBlockedInExit(); }) &&
      *quiet) {
    return Drained::kQuiet;
  }
  return exited ? Drained::kCallbackExited : Drained::kTimedOut;
}

bool RunInDriver(Clock::time_point deadline, std::function<void()> work,
                 const std::function<bool()>& give_up) {
  if (Clock::now() >= deadline) return false;
  return platform::RunUntil(
      [&] { return Clock::now() >= deadline || (give_up && give_up()); },
      [work = std::move(work), helper = std::make_shared<Helper>()] {
        report::IgnoringOom(work);
      });
}

bool LayerIsInDriver() { return helpers != 0; }

void FlushQueues() {
  ForEachHeldQueue([](QueueWork& work) {
    if (work.Unflushed()) work.Flush();
  });
}

bool NeedsFlushToFinish(const QueueWork& work) {
  return work.Busy() && work.Unflushed() &&
         work.driver().starts != objects::Traits::Starts::kAtOnce;
}

Due WhenDueUnasked(const PendingCallback& callback) {
  const objects::Record* const subject = callback.subject.get();
  switch (callback.trigger) {
    case Trigger::kBuild:
      return Due::kYes;
    case Trigger::kCommand:
      return IsStalled(callback.command()) || IsDone(callback.command())
                 ? Due::kNo
                 : Due::kYes;
    case Trigger::kEvent:
      return callback.hold && subject->Load().life == objects::Life::kHeld &&
                     !IsStalled(*subject)
                 ? Due::kYes
                 : Due::kNo;
    case Trigger::kDestructor:
      if (subject == nullptr) return Due::kPerhaps;
      if (subject->Load().life == objects::Life::kHeld ||
          IsStalled(subject->ticket())) {
        return Due::kNo;
      }
      return IsDone(subject->ticket()) ? Due::kPerhaps : Due::kYes;
    default:
      return Due::kNo;
  }
}

}  // namespace clguard::shutdown
