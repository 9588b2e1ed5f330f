// Gives each command its clock, and has it judged when it may start: at once,
// or when the last user event that holds it back is set.

#ifndef CLGUARD_LAYER_CHECKS_SCHEDULE_H_
#define CLGUARD_LAYER_CHECKS_SCHEDULE_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "layer/checks/access.h"
#include "layer/platform/os/threads.h"

namespace clguard::checks {

// A command or a user event, for those that come after it.
struct Node {
  Mark mark;    // No point for a user event, and no serial number while held.
  Clock clock;  // Once it is not held.
  bool follows_all = false;  // Of its lane's earlier points.
  bool is_held = false;
  bool is_cancelled = false;
  std::vector<std::uint64_t> waiters{};  // Their tickets.

  Author author{};
  // For loops of polls.
  platform::Clock::time_point enqueued{};
  platform::Clock::time_point first_polled{};
  std::uint32_t polls = 0;
  std::uint64_t polled_after = 0;  // That many commands.
};

// What was so as a call began.
struct Outset {
  std::uint64_t doubts;
  std::uint64_t serial;
  bool is_held = false;
  // Only of a blocking command that is not held, which is then judged.
  std::optional<Clock> clock = std::nullopt;
};

// Before the driver's call. The command's point gives only its lane.
Outset Foresee(const Call& call, const Command& command, Faults& faults)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);
// After the driver has accepted the command.
std::shared_ptr<const Node> Schedule(Call& call, Command& command,
                                     const Outset& outset)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

std::uint64_t CommandsSoFar() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

// What clFinish on that lane would wait for, on other lanes.
const Clock& AwaitedBy(Point::LaneId lane)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

// The checkers.
void CreateUserEvent(Call& call);
void SetUserEventStatus(Call& call, cl_event event, cl_int status);

// What the second does before the driver's call.
void LetGo(cl_event user_event, cl_int status, Faults& faults);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_SCHEDULE_H_
