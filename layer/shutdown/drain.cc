#include "layer/shutdown/drain.h"

#include "layer/objects/lookup.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"
#include "layer/timeline/events.h"

namespace clguard::shutdown {
namespace {

using objects::Hold;
using platform::Clock;
using timeline::PendingCallback;
using timeline::Queue;
using Trigger = PendingCallback::Trigger;

constinit std::atomic<int> helpers = 0;

struct Helper {
  Helper() { ++helpers; }
  ~Helper() { --helpers; }
};

template <class Action>
void ForEachOpenQueue(Action action) {
  for (Queue* queue : timeline::AllQueues()) {
    if (const Hold open = queue->HoldOpen()) action(*queue);
  }
}

bool HasWorkToFinish(const Queue& queue, Stage stage) {
  if (!queue.Busy() || !queue.IsOpen() ||
      (stage == Stage::kProgramGone && NeedsFlushToFinish(queue))) {
    return false;
  }
  return !queue.HeldBack() || queue.CanFinishUpToGate() ||
         (stage == Stage::kProgramAlive && queue.Unflushed() &&
          !queue.driver().synchronous);
}

// Of a released queue's marker.
Due WhenClosed(const Queue& queue) {
  const timeline::Point marker = queue.Closing();
  return !marker || timeline::IsHeldBack(marker) ? Due::kNo
         : timeline::MayFail(marker)             ? Due::kPerhaps
                                                 : Due::kYes;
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
  const Hold event(may_query == MayQuery::kYes ? callback.subject
                                               : objects::WeakRef());
  return event && objects::EventStatus(objects::HandleOf<cl_event>(*event)) < 0
             ? Due::kPerhaps
             : due;
}

bool CallsInProgress() {
  return ThreadsMayHelpDrain() || OthersInside() || timeline::AnyLateRelease();
}

// A running callback can enqueue, and a command can start a callback, so this
// looks at the threads both before and after the rest.
Due Outstanding(Stage stage, MayQuery may_query) {
  if (CallsInProgress()) return Due::kYes;
  Due due = Due::kNo;
  for (const auto& callback : timeline::AllCallbacks()) {
    due = std::max(due, WhenDue(*callback, stage, may_query));
    if (due == Due::kYes) break;
  }
  if (CallsInProgress()) return Due::kYes;
  for (const Queue* queue : timeline::AllQueues()) {
    due = std::max(
        due, HasWorkToFinish(*queue, stage) ? Due::kYes : WhenClosed(*queue));
  }
  return timeline::AnyLateRelease() ? Due::kYes : due;
}

bool WaitUntilQuiet(Stage stage, Clock::time_point deadline) {
  const bool flushes = stage == Stage::kProgramAlive;
  // A thread that is inside a call may be waiting for unflushed queue.
  ForEachOpenQueue([&](Queue& queue) {
    if (flushes && queue.Unflushed() && !queue.driver().synchronous)
      queue.Flush();
  });
  const auto has_work = [&](const Queue& queue) {
    return HasWorkToFinish(queue, stage);
  };
  Clock::time_point last_busy = Clock::now();
  return platform::WaitUntil(deadline, [&] {
    if (CallsInProgress()) return false;
    if (timeline::AnyQueue(has_work)) {
      // All flushes come before any wait: one queue may be waiting for another.
      if (flushes) FlushQueues();
      ForEachOpenQueue([&](Queue& queue) {
        if (Clock::now() >= deadline || !has_work(queue)) return;
        queue.HeldBack() ? queue.FinishUpToGate() : queue.Finish();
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

// A callback may want a lock that a paused thread holds, and a command may be
// waiting for a signal that such a thread would give.
class Helpline {
 public:
  ~Helpline() { LetThreadsHelpDrain(false); }

  void Poll() {
    const bool may_be_stuck =
        AnyOtherThread(
            [](const ThreadState& thread) { return thread.callbacks != 0; }) ||
        timeline::AnyQueue([](const Queue& queue) {
          return queue.WaitsForOutside() && !queue.HeldBack();
        });
    if (!may_be_stuck) since_ = Clock::now();
    LetThreadsHelpDrain(Clock::now() > since_ + kPatience);
  }

 private:
  Clock::time_point since_ = Clock::now();
};

}  // namespace

Drained Drain(Stage stage, Clock::time_point deadline) {
  if (!platform::WaitUntil(deadline, [] { return helpers == 0; })) {
    return Drained::kTimedOut;
  }
  // A queue may have commands that the layer did not count.
  if (stage == Stage::kProgramAlive &&
      objects::MayBeMadeUnseen(objects::Kind::kEvent)) {
    ForEachOpenQueue([](Queue& queue) { Submit(queue, queue.submitted()); });
  }
  const auto end_quiet = [&] {
    if (stage == Stage::kProgramAlive && after_drain()) after_drain()(deadline);
    return Drained::kQuiet;
  };
  if (Outstanding(stage, MayQuery::kNo) == Due::kNo) return end_quiet();
  const auto quiet = std::make_shared<std::atomic<bool>>(false);
  bool exited = false;
  Helpline helpline;
  if (RunInDriver(
          deadline, [=] { *quiet = WaitUntilQuiet(stage, deadline); },
          [&] {
            if (stage == Stage::kProgramAlive) helpline.Poll();
            return exited = CallbackIsBlockedInExit();
          }) &&
      *quiet) {
    return end_quiet();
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
  ForEachOpenQueue([](Queue& queue) {
    if (queue.Unflushed()) queue.Flush();
  });
}

bool NeedsFlushToFinish(const Queue& queue) {
  return queue.Busy() && queue.Unflushed() &&
         queue.driver().starts != objects::Traits::Starts::kAtOnce;
}

Due WhenDueUnasked(const PendingCallback& callback) {
  const objects::Record* const subject = callback.subject.get();
  const timeline::Point command = callback.command();
  switch (callback.trigger) {
    case Trigger::kBuild:
      return Due::kYes;
    case Trigger::kCommand:
      return timeline::IsHeldBack(command) || timeline::HasEnded(command)
                 ? Due::kNo
             : timeline::MayFail(command) ? Due::kPerhaps
                                          : Due::kYes;
    case Trigger::kEvent:
      if (timeline::IsHeldBack(command) ||
          (subject != nullptr && timeline::IsUnsetUserEvent(*subject))) {
        return Due::kNo;
      }
      return subject == nullptr ||
                     subject->Load().life > objects::Life::kReleased ||
                     (callback.IsOptional() &&
                      (callback.on_completion || timeline::HasEnded(command)))
                 ? Due::kPerhaps
                 : Due::kYes;
    case Trigger::kDestructor:
      if (subject == nullptr) return Due::kPerhaps;
      if (subject->Load().life == objects::Life::kHeld ||
          timeline::IsHeldBack(subject->point)) {
        return Due::kNo;
      }
      return timeline::HasEnded(subject->point) ? Due::kPerhaps : Due::kYes;
    default:
      return Due::kNo;
  }
}

}  // namespace clguard::shutdown
