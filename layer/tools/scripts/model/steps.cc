// The model: takes steps in turn, on their threads, and keeps the verdict.

#include <algorithm>

#include "layer/tools/scripts/model.h"

namespace clguard::scripts {

Model::Model() : states_(1) {}

bool Model::IsUnsetUserEvent(Object object) const {
  if (object.kind != Kind::kEvent) return false;
  const Command& command = commands_[states_[object.id].command];
  return !command.queue && !command.done();
}

std::vector<std::uint32_t> Model::RunningThreads() const {
  std::vector<std::uint32_t> threads(running_.size());
  std::ranges::transform(running_, threads.begin(), &Running::thread);
  return threads;
}

void Model::Forgive() {
  breach_ = {};
  is_determined_ = true;
}

bool Model::Allows(Liberty liberty) const {
  return std::ranges::count(liberties_, liberty) != 0;
}

void Model::Flag(Standing standing, std::string_view reason, Liberty unless) {
  if (standing > breach_.standing && !Allows(unless)) {
    breach_ = {standing, line_, reason};
  }
}

void Model::Require(bool holds, std::string_view otherwise, Liberty unless) {
  if (holds || Allows(unless)) return;
  Flag(Standing::kProgramIsWrong, otherwise);
  note().may_fail = true;
  is_determined_ = false;
}

void Model::Prefer(bool holds, std::string_view otherwise, Liberty unless) {
  if (!holds) Flag(Standing::kImplementationDefined, otherwise, unless);
}

void Model::Apply(const Step& step) {
  line_ = step.line;
  notes_.emplace_back().may_fail = failed_at_ != kNoStep;
  const std::vector<Object> names = Touched(step);
  std::erase_if(running_, [&](const Running& earlier) {
    if (!MustJoin(earlier, step, names)) return false;
    Join(earlier);
    return true;
  });
  if (step.overlaps) {
    running_.push_back({Current(),
                        step.verb,
                        step.thread,
                        step.Waits(),
                        step.made,
                        names,
                        {}});
  }
  if (!step.operands.empty()) {
    note().life = (*this)[step.operands[0]].life();
    note().count = (*this)[step.operands[0]].count;
  }

  const Verb verb = step.verb;
  if (verb == Verb::kExit) {
    Prefer(step.thread == 0, "exit comes on another thread than the main one",
           Liberty::kAbruptExit);
    return Exit();
  }
  if (verb == Verb::kSleep || verb == Verb::kSkip || verb == Verb::kHandler) {
    return;
  }
  Prefer(!exited_, "a call comes after exit has begun", Liberty::kAbruptExit);
  if (verb == Verb::kRelease) {
    const Object object = step.operands[0];
    if (object.kind == Kind::kQueue) Flush(object);
    return Release(object);
  }
  if (verb != Verb::kAwait) {
    for (const Object object : step.operands) Use(object);
    for (const Object event : step.after) Use(event);
  }
  if (IsCreation(verb)) {
    Create(step);
  } else if (IsCommand(verb)) {
    Enqueue(step);
  } else {
    Configure(step);
  }
  if (step.Waits()) Wait(step);
  note().stalls = step.overlaps && step.Waits() && gates_ > 0;
}

void Model::End(bool is_repeated) {
  if (notes_.empty()) return;
  if (!exited_) {
    // The player joins its threads.
    notes_.emplace_back();
    for (const Running& earlier : running_) Join(earlier);
    notes_.pop_back();
    running_.clear();
    Exit();
  }
  DescribeCallbacks();
  if (!is_repeated) return;
  for (const State& state : states_) {
    Require(state.count == 0 || state.self == kRootDevice,
            "an object is never released, so the process must grow");
  }
}

std::vector<Object> Model::Touched(const Step& step) {
  std::vector<Object> names = step.Names();
  if (step.verb == Verb::kLaunch || step.verb == Verb::kRecord) {
    for (const Object it : (*this)[step.operands[1]].arguments) {
      names.push_back(it);
    }
  } else if (step.verb == Verb::kRun) {
    const State& recording = (*this)[step.operands[1]];
    note().implied = recording.parents[0];
    for (const State::Launch& launch : recording.launches) {
      names.insert(names.end(), launch.arguments.begin(),
                   launch.arguments.end());
    }
  } else if (step.verb == Verb::kQueue) {
    note().implied = step.operands.size() == 2
                         ? step.operands[1]
                         : (*this)[step.operands[0]].parents[0];
  } else if (step.verb == Verb::kRelease &&
             step.operands[0].kind == Kind::kSvm) {
    note().implied = (*this)[step.operands[0]].context;
  }
  names.push_back(note().implied);
  std::erase(names, kRootDevice);
  return names;
}

bool Model::MustJoin(const Running& earlier, const Step& step,
                     const std::vector<Object>& names) {
  // No release is allowed until a `set` has returned.
  if (earlier.thread == step.thread || earlier.verb == Verb::kSet) return true;
  const auto is_harmless = [](Verb verb) {
    return verb == Verb::kRetain || verb == Verb::kFlush;
  };
  return std::ranges::any_of(names, [&](Object object) {
    if (std::ranges::count(earlier.names, object) == 0) return false;
    if (object == earlier.made) return true;
    if (earlier.waits) {  // Perhaps for this very step.
      const bool releases =
          step.verb == Verb::kRelease || step.released == object;
      return (releases && (*this)[object].count == 1) ||
             (earlier.verb == Verb::kMap && step.verb == Verb::kUnmap);
    }
    if (earlier.verb == Verb::kRelease) return step.verb == Verb::kQuery;
    return !is_harmless(earlier.verb) || !is_harmless(step.verb);
  });
}

void Model::Join(const Running& earlier) {
  note().joins.push_back(earlier.index);
  Complete(earlier.awaited,
           earlier.verb == Verb::kWrite ? Proof::kCanEnd : Proof::kDone);
}

void Model::Exit() {
  exited_ = true;
  exits_busy_ = unfinished_ > 0 || pending_callbacks_ > 0 || !running_.empty();
  Prefer(!exits_busy_, "exit comes with work in flight", Liberty::kAbruptExit);
  for (CommandIndex index = 0; index < commands_.size(); ++index) {
    const Command& command = commands_[index];
    if (command.is_read && !command.done() && !command.overlaps &&
        command.step < failed_at_ && !possible_holds_.IsHeld(index)) {
      abandoned_.push_back(command.step);
    }
  }
}

Model Analyse(const Script& script) {
  Model model;
  for (const Step& step : script.steps) model.Apply(step);
  model.End(script.repeat != 0);
  return model;
}

}  // namespace clguard::scripts
