#include "layer/checks/schedule.h"

#include <map>
#include <set>

#include "layer/checks/memory.h"
#include "layer/checks/side_table.h"
#include "layer/checks/uninitialised_read.h"
#include "layer/timeline/events.h"

namespace clguard::checks {
namespace {

using Nodes = absl::InlinedVector<std::shared_ptr<Node>, 3>;
using Role = Command::Role;

struct LaneState {
  // What the next command follows: the last one, or out of order a barrier.
  std::shared_ptr<Node> last;
  // These two only out of order.
  Clock awaited;
  std::set<std::shared_ptr<Node>> held;  // Since one that follows all.
};

// What a command follows directly.
struct Predecessors {
  Nodes nodes;
  bool follows_all = false;
  bool follows_unknown = false;  // It may then follow anything so far.

  bool AnyHeld() const { return std::ranges::any_of(nodes, &Node::is_held); }
};

struct HeldCommand {
  Command command;
  Predecessors before;
  std::shared_ptr<Node> node;
  std::uint64_t doubts;
  std::size_t blockers = 0;
};

struct Scheduler {
  std::map<Point::LaneId, LaneState> lanes;
  std::map<std::uint64_t, HeldCommand> held;  // By ticket.
  std::uint64_t tickets = 0;
  std::uint64_t serial = 0;

  // Everything up to `settled` may have ended, as of that many doubts.
  std::uint64_t doubts = 0;
  std::uint64_t settled = 0;
  std::uint64_t Doubts() {
    const std::uint64_t now = timeline::doubts();
    if (std::exchange(doubts, now) != now) settled = serial;
    return now;
  }
};

Predecessors PredecessorsOf(const Call& call, const Command& command)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  const LaneState& lane = The<Scheduler>().lanes[command.point.lane()];
  const bool in_order = timeline::LaneOf(command.point).in_order();
  Predecessors before;
  before.follows_unknown = command.role == Role::kUnknown;
  before.follows_all =
      in_order || (call.waits.empty() && (command.role == Role::kMarker ||
                                          command.role == Role::kBarrier));
  if (lane.last != nullptr) before.nodes.push_back(lane.last);
  if (before.follows_all) {
    before.nodes.insert(before.nodes.end(), lane.held.begin(), lane.held.end());
  }
  for (cl_event event : call.waits) {
    std::shared_ptr<Node> node = Recall<Node>(event);
    if (node == nullptr) {
      before.follows_unknown = true;
    } else if (!in_order || node->mark.point.lane() != command.point.lane()) {
      before.nodes.push_back(std::move(node));
    }
  }
  return before;
}

Clock ClockOf(Point point, const Predecessors& before)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  auto& scheduler = The<Scheduler>();
  const bool in_order = timeline::LaneOf(point).in_order();
  if (in_order && !before.follows_unknown && before.nodes.size() == 1 &&
      before.nodes[0]->mark.point.lane() == point.lane()) {
    return before.nodes[0]->clock;
  }
  Clock::Builder builder;
  for (const auto& node : before.nodes) {
    const auto [at, serial] = node->mark;
    if (!at) continue;
    // Also if it has ended: threads' commands get here in any order, so it may
    // speak for a later point.
    builder.Add(node->clock);
    builder.Add({node->follows_all ? Point(at.lane(), 0) : at, at, serial});
  }
  if (before.follows_all && !in_order) {
    builder.Add(scheduler.lanes[point.lane()].awaited);
  }
  if (before.follows_unknown) builder.AddAllUpTo(scheduler.serial);
  return builder.Build(in_order ? point.lane() : 0);
}

void Judge(const Command& command, const Clock& clock, std::uint64_t newest,
           Faults& faults) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  CheckOrder(command, {clock, The<Scheduler>().settled, newest}, faults);
  CheckMappings(command, faults);
  CheckReads(command, faults);
}

// Nothing holds the command back any more.
void Start(const Command& command, const Predecessors& before,
           const std::shared_ptr<Node>& node, const Outset& outset,
           Faults& faults) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  auto& scheduler = The<Scheduler>();
  const bool is_in_doubt = scheduler.Doubts() != outset.doubts;
  node->clock = ClockOf(command.point, before);
  node->mark.serial = ++scheduler.serial;
  node->is_held = false;
  if (!timeline::LaneOf(command.point).in_order()) {
    LaneState& lane = scheduler.lanes[command.point.lane()];
    lane.held.erase(node);
    if (!node->clock.IsCopyOf({})) {
      Clock::Builder builder;
      builder.Add(lane.awaited);
      builder.Add(node->clock);
      lane.awaited = builder.Build(command.point.lane());
    }
  }
  if (!node->is_cancelled) {
    // Once it has ended, later commands may have been enqueued for that reason.
    const bool is_over =
        timeline::ProgressOf(command.point) > timeline::Progress::kPending;
    if (!outset.clock) {
      Judge(command, node->clock,
            is_in_doubt ? 0 : (is_over ? outset.serial : scheduler.serial),
            faults);
    }
    if (!is_over && !is_in_doubt) RecordAccesses(command, scheduler.serial);
  }
  ApplyMappings(command, node->is_cancelled);
}

}  // namespace

Outset Foresee(const Call& call, const Command& command, Faults& faults) {
  auto& scheduler = The<Scheduler>();
  Outset outset{scheduler.Doubts(), scheduler.serial};
  if (!command.blocking) return outset;
  const Predecessors before = PredecessorsOf(call, command);
  outset.is_held = before.AnyHeld();
  if (!outset.is_held) {
    outset.clock = ClockOf(command.point, before);
    Judge(command, *outset.clock, scheduler.serial, faults);
  }
  return outset;
}

std::shared_ptr<const Node> Schedule(Call& call, Command& command,
                                     const Outset& outset) {
  auto& scheduler = The<Scheduler>();
  Predecessors before = PredecessorsOf(call, command);
  LaneState& lane = scheduler.lanes[command.point.lane()];
  const bool in_order = timeline::LaneOf(command.point).in_order();
  // Only the lane and `before` have the last node then, so it can serve again.
  const bool moves_on = in_order && call.waits.empty() &&
                        !before.follows_unknown && lane.last.use_count() == 2 &&
                        !lane.last->is_held && !lane.last->is_cancelled;
  const auto node = moves_on ? lane.last : std::make_shared<Node>();
  node->mark = {command.point};
  node->follows_all = before.follows_all;
  node->polls = 0;
  if (call.event != nullptr) {
    node->author = command;
    node->enqueued = platform::Clock::now();
    Remember(*call.event, node);
  }
  if (in_order || command.role == Role::kBarrier) lane.last = node;
  if (before.follows_all) lane.held.clear();
  NoteWrites(command);
  NoteMappings(command);
  if (!before.AnyHeld()) {
    Start(command, before, node, outset, call.faults);
    return node;
  }
  node->is_held = true;
  if (!in_order) lane.held.insert(node);
  HeldCommand held{command, std::move(before), node, outset.doubts};
  const std::uint64_t ticket = ++scheduler.tickets;
  for (const auto& earlier : held.before.nodes) {
    if (!earlier->is_held) continue;
    earlier->waiters.push_back(ticket);
    ++held.blockers;
  }
  scheduler.held.emplace(ticket, std::move(held));
  return node;
}

std::uint64_t CommandsSoFar() { return The<Scheduler>().serial; }

const Clock& AwaitedBy(Point::LaneId id) {
  const LaneState& lane = The<Scheduler>().lanes[id];
  return lane.last && timeline::LaneOf({id, 0}).in_order() ? lane.last->clock
                                                           : lane.awaited;
}

void CreateUserEvent(Call& call) {
  if (!call.Go()) return;
  const Guard guard(locks::checks);
  Remember(
      static_cast<cl_event>(call.result),
      std::make_shared<Node>(Node{.mark = {}, .clock = {}, .is_held = true}));
}

void LetGo(cl_event user_event, cl_int status, Faults& faults) {
  const Guard guard(locks::checks);
  auto& scheduler = The<Scheduler>();
  const auto gate = Recall<Node>(user_event);
  if (gate == nullptr || gate->mark.point || !gate->is_held) return;
  gate->is_held = false;
  gate->is_cancelled = status != CL_COMPLETE;
  // In the order in which they were enqueued.
  std::set<std::uint64_t> due;
  const auto wake = [&](Node& node) {
    for (const std::uint64_t ticket : std::exchange(node.waiters, {})) {
      HeldCommand& waiter = scheduler.held.at(ticket);
      waiter.node->is_cancelled |= node.is_cancelled;
      if (--waiter.blockers == 0) due.insert(ticket);
    }
  };
  for (wake(*gate); !due.empty();) {
    const auto entry = scheduler.held.extract(due.extract(due.begin()).value());
    const HeldCommand& held = entry.mapped();
    Start(held.command, held.before, held.node, {held.doubts, 0}, faults);
    wake(*held.node);
  }
}

// First, since the commands and their callbacks may run inside the call.
void SetUserEventStatus(Call& call, cl_event event, cl_int status) {
  if (status <= CL_COMPLETE) LetGo(event, status, call.faults);
  Report(call.faults);
  if (call.Go()) return;
  call.cause =
      status > CL_COMPLETE ? "the status must be CL_COMPLETE or negative"
      : call.status() == CL_INVALID_OPERATION ? "the event has been set already"
                                              : "the event is not a user event";
}

}  // namespace clguard::checks
