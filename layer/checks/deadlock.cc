#include "layer/checks/deadlock.h"

#include "absl/strings/str_format.h"
#include "layer/checks/schedule.h"
#include "layer/checks/side_table.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/late_calls.h"
#include "layer/timeline/events.h"

namespace clguard::checks {
namespace {

struct Waiters {
  std::list<Waiter> all;
  std::uint64_t tickets = 0;
  std::int64_t watched_in = 0;  // The process whose thread is looking, or 0.
};

bool NobodyCanSetAnEvent() {
  return !shutdown::OthersCouldSetAnEvent() && !platform::HasTimers() &&
         std::ranges::none_of(
             timeline::AllCallbacks(), [](const auto& callback) {
               return callback->trigger ==
                          timeline::PendingCallback::Trigger::kEvent &&
                      shutdown::WhenDueUnasked(*callback) != shutdown::Due::kNo;
             });
}

// In strict mode the run is a test, which is better failed than hung.
void Blame(const Waiter& waiter) {
  const bool breaks_off = CurrentSettings().mode == Mode::kStrict;
  for (const objects::Hold& event : timeline::UserEventsOf(
           timeline::GatesBefore(waiter.thread->waits_for()))) {
    auto* const handle = objects::HandleOf<cl_event>(*event);
    Faults faults = {
        {.kind = FindingKind::kDeadlock,
         .call = waiter.call,
         .stack = waiter.stack,
         .what =
             absl::StrFormat("it waits for user-event %p, and no other thread "
                             "or callback can set that",
                             handle),
         .other = event->made(),
         .other_means = report::Origin::kMade,
         .variant = event->made(),
         .action = breaks_off ? "failed the event, which ends the wait"
                              : "went on waiting"}};
    if (breaks_off) LetGo(handle, CL_INVALID_OPERATION, faults);
    Report(faults);
    if (breaks_off) core.clSetUserEventStatus(handle, CL_INVALID_OPERATION);
  }
}

// Returns false once there is no wait to look at. `stuck` is the first wait if
// it looked stuck last time too, since the threads are not seen at one instant.
bool Look(std::uint64_t& stuck) {
  std::optional<Waiter> first;
  {
    const Guard guard(locks::checks);
    auto& waiters = The<Waiters>();
    const auto found = std::ranges::find(waiters.all, false, &Waiter::is_named);
    if (found == waiters.all.end()) {
      waiters.watched_in = 0;
      return false;
    }
    first = *found;
  }
  const bool is_stuck =
      shutdown::IsHeldBack(*first->thread) && NobodyCanSetAnEvent();
  if (std::exchange(stuck, is_stuck ? first->ticket : 0) != first->ticket ||
      !is_stuck) {
    return true;
  }
  {
    const Guard guard(locks::checks);
    for (Waiter& each : The<Waiters>().all) {
      each.is_named |= each.ticket == first->ticket;
    }
  }
  Blame(*first);
  return true;
}

void Watch() {
  report::IgnoringOom([] {
    std::uint64_t stuck = 0;
    do {
      platform::Sleep(std::chrono::milliseconds(100));
    } while (IsJudging() && Look(stuck));
  });
}

}  // namespace

// The polling thread could still set the event, so this is never certain.
void CheckHeldPoll(Call& call, cl_event event, Node& node) {
  constexpr std::uint32_t kLoop = 10;
  constexpr std::chrono::seconds kLong(2);
  if (!Wants(FindingKind::kDeadlock)) return;
  {
    const Guard guard(locks::checks);
    if (node.polls < kLoop ||
        platform::Clock::now() < node.first_polled + kLong)
      return;
    node.polls = 0;
  }
  if (!NobodyCanSetAnEvent()) return;
  call.faults.push_back(
      {.kind = FindingKind::kDeadlock,
       .certainty = Certainty::kPossible,
       .call = call.name,
       .stack = call.stack(),
       .what = absl::StrFormat(
           "a loop of polls waits for event %p, which needs a user event that "
           "no other thread or callback can set",
           event),
       .other = node.author.stack});
}

DeadlockWatch::DeadlockWatch(Call& call, bool is_held) {
  if (!is_held || !Wants(FindingKind::kDeadlock)) return;
  const StackId stack = call.stack();
  const shutdown::ThreadState& thread = shutdown::ThisThread();
  const std::int64_t process = platform::ProcessId();
  {
    const Guard guard(locks::checks);
    auto& waiters = The<Waiters>();
    entry_ = waiters.all.insert(waiters.all.end(),
                                {&thread, call.name, stack, ++waiters.tickets});
    if (std::exchange(waiters.watched_in, process) == process) return;
  }
  std::ignore = platform::StartThread(Watch);
}

DeadlockWatch::~DeadlockWatch() {
  if (!entry_ || !shutdown::RecordsAreSound()) return;
  const Guard guard(locks::checks);
  The<Waiters>().all.erase(*entry_);
}

}  // namespace clguard::checks
