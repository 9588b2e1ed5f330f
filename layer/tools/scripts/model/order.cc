// The model: the order of commands, and what each kind of wait proves.

#include <CL/cl.h>

#include <algorithm>
#include <utility>

#include "layer/tools/scripts/model.h"

namespace clguard::scripts {

bool Model::IsInOrder(Object queue) const {
  return (states_[queue.id].flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) ==
         0;
}

void Model::AddUse(CommandIndex command, Object object) {
  State& state = (*this)[object];
  state.was_used = true;
  const bool is_memory =
      object.kind == Kind::kBuffer || object.kind == Kind::kImage;
  if (is_memory && (state.users.empty() || state.users.back() != command)) {
    state.users.push_back(command);
  }
  if (commands_[command].done()) return;
  commands_[command].uses.push_back(object);
  ++state.busy;
}

void Model::Enqueue(const Step& step) {
  const CommandIndex index = NextCommand();
  State& queue = (*this)[step.operands[0]];
  const Object context = queue.context;
  Command& command = commands_.emplace_back();
  command.queue = queue.self;
  command.step = Current();
  command.overlaps = step.overlaps;
  ++unfinished_;

  const bool is_fence =
      step.verb == Verb::kMarker || step.verb == Verb::kBarrier;
  if (IsInOrder(queue.self) || (is_fence && step.after.empty())) {
    command.follows = std::exchange(queue.open, {});
  }
  if (queue.barrier) command.follows.push_back(*queue.barrier);
  if (step.verb == Verb::kBarrier) queue.barrier = index;
  queue.open.push_back(index);
  for (const Object event : step.after) {
    const CommandIndex earlier = (*this)[event].command;
    Command& awaited = commands_[earlier];
    if (IsUnsetUserEvent(event) && !awaited.has_waiters) ++gates_;
    awaited.has_waiters = true;
    command.follows.push_back(earlier);
    if (!awaited.queue) command.gates.push_back(earlier);
  }
  certain_holds_.AddCommand(command.follows);
  if (certain_holds_.IsHeld(index)) command.freed_at = kNoStep;
  std::vector<CommandIndex> may_follow = command.follows;
  if (queue.newest) may_follow.push_back(*queue.newest);
  possible_holds_.AddCommand(may_follow);
  queue.newest = index;

  if (!is_fence) MoveData(step);
  AddUse(index, context);
  for (const Object object : Touched(step)) {
    if (object == step.made) continue;
    Require((*this)[object].context == context,
            "the objects are of different contexts");
    AddUse(index, object);
    for (const Object parent : (*this)[object].parents) AddUse(index, parent);
    AddUse(index, (*this)[object].root);
  }
  // Its place in the queue is not known.
  if (step.overlaps && step.Waits()) is_determined_ = false;
  if (step.made) {
    State& event = Add(*step.made, context, {});
    event.command = index;
    event.was_used = true;
  }
}

void Model::Flush(Object queue) {
  (*this)[queue].flushed_below = NextCommand();
}

void Model::Set(const Step& step) {
  const bool is_unset = IsUnsetUserEvent(step.operands[0]);
  Require(is_unset, "it is no user event, or is set");
  if (!is_unset) return;
  const CommandIndex gate = (*this)[step.operands[0]].command;
  Command& command = commands_[gate];
  command.proof = Proof::kVisible;
  if (command.has_waiters) --gates_;
  for (const Object object : command.uses) --(*this)[object].busy;
  for (const CommandIndex index : certain_holds_.Open(gate)) {
    Command& freed = commands_[index];
    freed.freed_at = Current();
    if (freed.is_read && !freed.overlaps)
      note().untouched.push_back(freed.step);
  }
  if (step[Option::kError] == 0) {
    possible_holds_.Open(gate);
    return;
  }
  Prefer(false, "a user event is set to an error", Liberty::kFailedEvent);
  command.is_failed = true;
  failed_at_ = std::min(failed_at_, Current());
}

// Of the commands further on, the specification says nothing.
bool Model::MustFail(const Command& command) const {
  return command.is_failed ||
         std::ranges::any_of(command.gates, [&](CommandIndex it) {
           return commands_[it].is_failed &&
                  commands_[it].freed_at > command.step;
         });
}

Status Model::StatusOf(CommandIndex index) const {
  const Command& command = commands_[index];
  if (command.done() && MustFail(command)) return Status::kFailed;
  if (failed_at_ != kNoStep) return Status::kAny;
  return certain_holds_.IsHeld(index)       ? Status::kPending
         : command.proof == Proof::kVisible ? Status::kComplete
                                            : Status::kAny;
}

void Model::Complete(std::vector<CommandIndex> commands, Proof proof) {
  while (!commands.empty()) {
    const CommandIndex index = commands.back();
    commands.pop_back();
    Command& command = commands_[index];
    if (command.proof >= proof) continue;
    Require(command.queue.has_value(), "it waits for a user event for ever");
    if (!command.queue) continue;
    Prefer(index < (*this)[*command.queue].flushed_below,
           "it waits for a command that was never flushed");
    Prefer(
        !possible_holds_.IsHeld(index) || failed_at_ != kNoStep,
        "it waits for a command to overtake one that a user event holds back");
    commands.insert(commands.end(), command.follows.begin(),
                    command.follows.end());
    const bool was_done = command.done();
    command.proof = proof;
    if (command.done() && !was_done) {
      --unfinished_;
      for (const Object object : command.uses) --(*this)[object].busy;
    }
    if (proof == Proof::kVisible && (command.is_read || command.is_mapped)) {
      note().completes.push_back(command.step);
    }
  }
}

void Model::Wait(const Step& step) {
  const Object first = step.operands[0];
  std::vector<CommandIndex> awaited;
  Proof proof = step.verb == Verb::kWrite ? Proof::kCanEnd : Proof::kVisible;
  if (step.verb == Verb::kAwait) {
    const bool is_early =
        first.kind == Kind::kEvent && !(*this)[first].calls_back_at_end;
    proof = is_early ? Proof::kCanEnd : Proof::kDone;
    awaited = AwaitCallbacks(first);
  } else if (first.kind == Kind::kEvent) {
    if (step.verb == Verb::kPoll) proof = Proof::kDone;
    for (const Object event : step.operands) {
      Require((*this)[event].context == (*this)[first].context,
              "the objects are of different contexts");
      awaited.push_back((*this)[event].command);
      const std::optional<Object> queue = commands_[awaited.back()].queue;
      if (queue && step.verb == Verb::kWait) Flush(*queue);
    }
  } else {
    Flush(first);
    std::vector<CommandIndex>& open = (*this)[first].open;
    if (IsCommand(step.verb)) {
      awaited = {open.back()};
    } else {
      std::erase_if(open, [&](CommandIndex it) {
        return commands_[it].proof == Proof::kVisible;
      });
      awaited = open;
    }
  }
  if (step.overlaps) {
    if (step.verb != Verb::kAwait || proof == Proof::kDone) {
      running_.back().awaited = std::move(awaited);
    }
    return;
  }
  Complete(awaited, proof);
  if (proof != Proof::kDone) return;
  // A transfer's own memory is ready, however its end is learnt of.
  for (const CommandIndex index : awaited) {
    const Command& command = commands_[index];
    if (command.is_read || command.is_mapped)
      note().completes.push_back(command.step);
  }
}

// Returns the commands that the callbacks come after.
std::vector<CommandIndex> Model::AwaitCallbacks(Object object) {
  State& state = (*this)[object];
  if (state.callbacks == 0) return {};
  if (object.kind == Kind::kEvent || object.kind == Kind::kProgram) {
    pending_callbacks_ -= std::exchange(state.callbacks, 0);
    if (object.kind == Kind::kProgram) return {};
    return {state.command};
  }
  Require(state.life() == Life::kReleased,
          "it waits for the end of an object that is still held");
  // A callback that frees the host array relies on its commands' end.
  Prefer((state.busy == 0 || state.frees_array) && !state.is_recorded &&
             state.events + state.allocations == 0,
         "it waits for the end of an object that may still be in use");
  return state.frees_array && state.busy > 0 ? state.users
                                             : std::vector<CommandIndex>();
}

void Model::DescribeCallbacks() {
  for (const auto& [step, object] : watchers_) {
    Note& watcher = notes_[step];
    const State& state = (*this)[object];
    const bool is_event = object.kind == Kind::kEvent;
    for (const CommandIndex index :
         is_event ? std::vector{state.command} : state.users) {
      const Command& command = commands_[index];
      watcher.not_before = std::max(watcher.not_before, command.freed_at);
      if (command.is_read) watcher.callback_sees.push_back(command.step);
      if (is_event && MustFail(command)) watcher.status = Status::kFailed;
    }
  }
}

}  // namespace clguard::scripts
