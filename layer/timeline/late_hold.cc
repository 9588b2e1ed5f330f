#include "layer/timeline/late_hold.h"

#include <deque>

#include "layer/objects/drivers.h"
#include "layer/platform/os/lock.h"
#include "layer/report/log.h"

namespace clguard::timeline {
namespace {

using objects::Hold;
using objects::Kind;
using platform::Guard;
namespace locks = platform::locks;

constinit std::deque<Hold>* late ABSL_GUARDED_BY(locks::put_off) = nullptr;
constinit std::atomic<bool> releasing = false;

// The end of a context counts too, which a child's release may set off.
bool ReleaseMayWait(const objects::Record& object) {
  const objects::Record* const parent = object.parent();
  const Kind kind = object.Load().kind;
  return !DriverOf(object).synchronous &&
         (kind == Kind::kQueue || kind == Kind::kAllocation ||
          (parent != nullptr && parent->Load().count == 0));
}

void ReleaseAll() {
  while (true) {
    Hold next;
    const Guard guard(locks::put_off);
    if (late->empty()) return void(releasing = false);
    next = std::move(late->front());
    late->pop_front();
  }
}

void ReleaseLater(Hold& hold) {
  {
    const Guard guard(locks::put_off);
    if (late == nullptr) late = new std::deque<Hold>;
    late->push_back(std::move(hold));
    if (releasing.exchange(true)) return;
  }
  if (!platform::StartThread(ReleaseAll)) releasing = false;
}

}  // namespace

LateHold::~LateHold() {
  if (hold_ && InCallback::Now() && ReleaseMayWait(*hold_) &&
      !hold_.DropUnlessLast()) {
    report::IgnoringOom([&] { ReleaseLater(hold_); });
  }
}

bool AnyLateRelease() { return releasing; }

void ForgetLateReleases() {
  const Guard guard(locks::put_off);
  [[maybe_unused]] static std::deque<Hold>* for_leak_checkers;
  for_leak_checkers = std::exchange(late, nullptr);
  releasing = false;
}

}  // namespace clguard::timeline
