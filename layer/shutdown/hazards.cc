#include "layer/shutdown/hazards.h"

#include <algorithm>

#include "layer/objects/callbacks.h"
#include "layer/objects/stalls.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

using objects::Pending;
using objects::QueueWork;
using Starts = objects::Traits::Starts;

template <class Predicate>
bool AnyEntry(QueueWork& work, Predicate predicate) {
  bool found = false;
  work.ForEachPending(
      [&](std::uint64_t, const Pending& entry) { found |= predicate(entry); });
  return found;
}

bool HasWorkThatMatters(QueueWork& work) {
  return !work.IsDone(work.last_result()) ||
         AnyEntry(work, [](const Pending& entry) {
           return !entry.host_memory.empty() || !entry.allocations.empty();
         });
}

bool MayBeRunning(QueueWork& work) {
  if (!work.Busy() || (work.Stalled() && !HasWorkBeforeStall(work))) {
    return false;
  }
  const bool started = work.IsFlushed(work.enqueued() - work.Unfinished() + 1);
  return started ||
         (work.driver().starts != Starts::kAtFlush && HasWorkThatMatters(work));
}

}  // namespace

bool AnyQueueOf(bool objects::Traits::*trait,
                bool (QueueWork::*state)() const) {
  return AnyQueue([&](const QueueWork& work) {
    return work.driver().*trait && (state == nullptr || (work.*state)());
  });
}

std::uint64_t UnfinishedCommands() {
  std::uint64_t count = 0;
  for (const auto* work : objects::AllQueues()) count += work->Unfinished();
  return count;
}

bool HasUnflushed(Commands commands) {
  return AnyQueue([&](QueueWork& work) {
    return NeedsFlushToFinish(work) &&
           (commands == Commands::kAny || HasWorkThatMatters(work));
  });
}

bool TouchesDeadMemory() {
  std::vector<const void*> addresses;
  for (QueueWork* work : objects::AllQueues()) {
    work->ForEachPending([&](std::uint64_t, const Pending& entry) {
      addresses.insert(addresses.end(), entry.host_memory.begin(),
                       entry.host_memory.end());
    });
  }
  return std::ranges::any_of(addresses, [](const void* address) {
    return platform::IsInReturnedFrame(address) ||
           platform::IsUnmapped(address);
  });
}

void DropCallbacksIntoReturnedFrames() {
  for (const auto& callback : objects::AllCallbacks()) {
    if (callback->data != nullptr &&
        platform::IsInReturnedFrame(callback->data)) {
      callback->data_is_gone = true;
    }
  }
}

bool StallsUnrelatedTransfer() {
  return AnyQueue([](QueueWork& work) {
    return work.Stalled() && AnyEntry(work, [](const Pending& entry) {
             return !entry.host_memory.empty() && !entry.fails_with_user_event;
           });
  });
}

bool DriverMayBeRunning(platform::Clock::time_point deadline) {
  const auto is_build = [](const auto& callback) {
    return callback->trigger == objects::PendingCallback::Trigger::kBuild;
  };
  return AnyQueue(MayBeRunning) ||
         std::ranges::any_of(objects::AllCallbacks(), is_build) ||
         !platform::WaitUntil(deadline, [] {
           return !OthersInside(Stalled::kIgnore) && !LayerIsInDriver();
         });
}

}  // namespace clguard::shutdown
