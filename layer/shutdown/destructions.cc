#include "layer/shutdown/destructions.h"

#include <utility>

#include "layer/objects/drivers.h"
#include "layer/objects/table.h"
#include "layer/shutdown/drain.h"

namespace clguard::shutdown {
namespace {

using objects::Record;
using platform::Clock;

// Destructor callbacks came with OpenCL 1.1.
bool AwaitsDestructor(const Record& record) {
  const objects::State state = record.Load();
  return state.kind == objects::Kind::kMem &&
         state.life == objects::Life::kLingering &&
         DriverOf(record).version >= 110;
}

}  // namespace

Destructions::Destructions() : callbacks_(objects::AllCallbacks()) {
  objects::WatchDestructions();
  objects::ForEachRecord([&](Record& record) {
    if (AwaitsDestructor(record)) lingering_.emplace_back(record);
  });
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
    if (!objects::DestroyedOnAnotherThread()) return true;
    // That thread may sleep on a lock whose holder runs, so all must sleep. And
    // twice, since one may wake another that was looked at already.
    quiet_polls = platform::OtherThreadsAreAsleep() ? quiet_polls + 1 : 0;
    return quiet_polls == 2;
  });
}

std::size_t Destructions::CountUnannounced() {
  std::erase_if(lingering_, [](const objects::WeakRef& object) {
    const Record* const record = object.get();
    return record == nullptr || !AwaitsDestructor(*record);
  });
  // A muted callback loses its trigger when it comes.
  std::erase_if(callbacks_, [](const auto& callback) {
    return callback->trigger != objects::PendingCallback::Trigger::kDestructor;
  });
  return lingering_.size() + callbacks_.size();
}

}  // namespace clguard::shutdown
