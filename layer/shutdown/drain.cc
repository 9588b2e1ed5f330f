#include "layer/shutdown/drain.h"

#include <algorithm>

#include "layer/objects/callbacks.h"
#include "layer/objects/queue_work.h"
#include "layer/objects/standing.h"
#include "layer/platform/exit_hooks.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

using objects::AllQueues;
using objects::Hold;
using objects::Pending;
using objects::PendingCallback;
using objects::QueueWork;
using platform::Clock;

// Threads of drains that ran out of time may still be inside a driver.
constinit std::atomic<int> helpers = 0;

struct Helper {
  Helper() { ++helpers; }
  ~Helper() { --helpers; }
};

template <class Predicate>
bool AnyQueue(Predicate predicate) {
  const auto queues = AllQueues();
  return std::any_of(queues.begin(), queues.end(),
                     [&](const auto& work) { return predicate(*work); });
}

template <class Action>
void ForEachHeldQueue(Action action) {
  for (const auto& work : AllQueues()) {
    if (const Hold queue = work->HoldQueue()) action(*work);
  }
}

bool HasUngatedWork(QueueWork& work) {
  if (!work.Busy() || !work.IsHeld()) return false;
  return !work.Gated() || work.HasPendingBeforeGate() ||
         (work.Unflushed() && !work.driver().synchronous);
}

enum class Due : std::uint8_t { kNo, kPerhaps, kYes };
enum class MayQuery : bool { kNo, kYes };

Due WhenDue(const PendingCallback& callback, Stage stage, MayQuery may_query) {
  using Trigger = PendingCallback::Trigger;
  const Trigger trigger = callback.trigger;
  if (trigger == Trigger::kBuild) return Due::kYes;
  const objects::Record* subject = callback.subject.get();
  if (trigger == Trigger::kDestructor && stage == Stage::kProgramAlive) {
    return subject && subject->Load().Referenced() ? Due::kNo : Due::kPerhaps;
  }
  if (trigger != Trigger::kEvent || !callback.hold ||
      !subject->Load().Referenced() || objects::IsUnsetUserEvent(*subject) ||
      (callback.work && callback.work->IsGated(callback.number))) {
    return Due::kNo;
  }
  // It will be dropped, but until then the driver's thread is using the event.
  if (stage == Stage::kProgramGone) return Due::kPerhaps;
  return may_query == MayQuery::kYes &&
                 objects::EventStatus(objects::HandleOf<cl_event>(*subject)) < 0
             ? Due::kPerhaps
             : Due::kYes;
}

Due CallbacksDue(Stage stage, MayQuery may_query) {
  Due due = Due::kNo;
  for (const auto& callback : objects::AllCallbacks()) {
    due = std::max(due, WhenDue(*callback, stage, may_query));
    if (due == Due::kYes) break;
  }
  return due;
}

bool CallsInProgress(Stage stage) {
  return OthersInside(stage == Stage::kProgramGone ? Gated::kCount
                                                   : Gated::kIgnore);
}

// A running callback can enqueue, and a command can start a callback, so this
// looks at the threads both before and after the rest.
Due Outstanding(Stage stage, MayQuery may_query) {
  if (CallsInProgress(stage)) return Due::kYes;
  const Due callbacks = CallbacksDue(stage, may_query);
  if (CallsInProgress(stage) || AnyQueue([](QueueWork& work) {
        return work.Closing() || HasUngatedWork(work);
      })) {
    return Due::kYes;
  }
  return callbacks;
}

void FinishQueues(Stage stage, Clock::time_point deadline) {
  // All flushes come before any wait: one queue may be waiting for another.
  ForEachHeldQueue([&](QueueWork& work) {
    if (stage == Stage::kProgramAlive && Clock::now() < deadline) work.Flush();
  });
  ForEachHeldQueue([&](QueueWork& work) {
    if (Clock::now() >= deadline) return;
    const std::uint64_t count = work.enqueued();
    const bool gated = work.Gated();
    work.AddMarker();
    work.WaitForUngated();
    // A queue that takes no marker, as after a failed command, gets clFinish.
    if (!gated && !work.Gated() && !work.IsDone(count)) {
      objects::next.clFinish(work.handle());
      work.NoteFinished(count);
    }
  });
}

bool WaitUntilQuiet(Stage stage, Clock::time_point deadline) {
  // A thread that is inside a call may be waiting for unflushed work.
  ForEachHeldQueue([&](QueueWork& work) {
    if (stage == Stage::kProgramAlive && !work.driver().synchronous) {
      work.Flush();
    }
  });
  Clock::time_point last_busy = Clock::now();
  return platform::WaitUntil(deadline, [&] {
    if (CallsInProgress(stage)) return false;
    if (AnyQueue(HasUngatedWork)) {
      FinishQueues(stage, deadline);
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

bool HasDeadMemory(QueueWork& work) {
  std::vector<const void*> addresses;
  work.ForEachPending([&](const Pending& entry) {
    addresses.insert(addresses.end(), entry.host_memory.begin(),
                     entry.host_memory.end());
  });
  return std::any_of(addresses.begin(), addresses.end(),
                     platform::IsDeadMemory);
}

}  // namespace

bool Drain(Stage stage, Clock::time_point deadline) {
  if (!platform::WaitUntil(deadline, [] { return helpers == 0; })) return false;
  if (stage == Stage::kProgramAlive && objects::MayHaveUnseenCalls()) {
    for (const auto& work : AllQueues()) {
      if (work->IsHeld()) work->AddCommand(false);
    }
  }
  if (Outstanding(stage, MayQuery::kNo) == Due::kNo) return true;
  if (Clock::now() >= deadline) return false;
  const auto quiet = std::make_shared<std::atomic<bool>>(false);
  auto helper = std::make_shared<Helper>();
  const bool ended =
      platform::RunUntil(deadline, [=, helper = std::move(helper)] {
        report::Attempt([&] { *quiet = WaitUntilQuiet(stage, deadline); });
      });
  return ended && *quiet;
}

std::uint64_t UnfinishedCommands() {
  std::uint64_t count = 0;
  for (const auto& work : AllQueues()) count += work->Unfinished();
  return count;
}

bool HasUnflushedWork() {
  return AnyQueue([](QueueWork& work) {
    return work.Busy() && work.Unflushed() && !work.driver().runs_unflushed;
  });
}

bool TouchesDeadMemory() {
  return AnyQueue([](QueueWork& work) {
    if (!HasDeadMemory(work)) return false;
    // The program may know that the command is done, by a way that the layer
    // does not follow.
    work.Reap(QueueWork::Certainty::kAsk);
    return HasDeadMemory(work);
  });
}

bool GatesUnrelatedTransfer() {
  return AnyQueue([](QueueWork& work) {
    bool found = false;
    if (!work.Gated()) return found;
    work.ForEachPending([&](const Pending& entry) {
      found |= !entry.host_memory.empty() && !entry.fails_with_gate;
    });
    return found;
  });
}

}  // namespace clguard::shutdown
