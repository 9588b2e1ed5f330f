#include "layer/shutdown/destructions.h"

#include <utility>

#include "layer/objects/table.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

using objects::Record;
using platform::Clock;

// The exiting thread wakes now and then to look at this one.
bool IsAtRest(platform::ThreadId thread) {
  return platform::IsAsleep(thread) || AnyOtherThread([&](ThreadState& state) {
           return state.exiting && state.id == thread;
         });
}

bool AnyUnfreed() {
  bool found = false;
  objects::ForEachRecord([&](const Record& record) {
    found |= record.Load().life == objects::Life::kReleased &&
             record.Has(objects::kBlockKnown) &&
             !record.Has(objects::kSharedWithGraphics);
  });
  return found;
}

}  // namespace

Destructions::Destructions() : callbacks_(timeline::AllCallbacks()) {
  timeline::WatchDestructions();
}

void Destructions::Await(Clock::time_point deadline) {
  std::size_t left = CountUnannounced();
  Clock::time_point last_progress = Clock::now();
  int quiet_polls = 0;
  platform::WaitUntil(deadline, [&] {
    if (const std::size_t now_left = CountUnannounced();
        std::exchange(left, now_left) != now_left) {
      last_progress = Clock::now();
    }
    if (Clock::now() >= last_progress + kPatience) return true;
    if (left != 0) return false;
    if (!timeline::DestroyedOnAnotherThread() && !AnyUnfreed()) return true;
    // That thread may sleep on a lock whose holder runs, so all must sleep. And
    // twice, since one may wake another that was looked at already.
    quiet_polls = std::ranges::all_of(platform::OtherThreads(), IsAtRest)
                      ? quiet_polls + 1
                      : 0;
    return quiet_polls == 2;
  });
}

std::size_t Destructions::CountUnannounced() {
  // A muted callback loses its trigger when it comes.
  std::erase_if(callbacks_, [](const auto& callback) {
    const Record* const subject = callback->subject.get();
    return callback->trigger !=
               timeline::PendingCallback::Trigger::kDestructor ||
           (subject != nullptr && subject->Load().life == objects::Life::kHeld);
  });
  return callbacks_.size();
}

}  // namespace clguard::shutdown
