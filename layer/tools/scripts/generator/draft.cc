// The generator: choosing objects, and adding the steps that the model accepts.

#include <algorithm>
#include <utility>

#include "layer/tools/scripts/generator/author.h"

namespace clguard::scripts {

Object Author::Next(Kind kind) const {
  return {static_cast<std::uint32_t>(model_.states().size()), kind};
}

std::vector<Object> Author::Shuffled(
    const std::function<bool(const State&)>& wanted) {
  std::vector<Object> objects;
  for (const State& state : model_.states()) {
    if (wanted(state)) objects.push_back(state.self);
  }
  return random_.Shuffled(std::move(objects));
}

std::optional<Object> Author::Pick(Kinds kinds, std::optional<Object> beside) {
  const std::vector<Object> held = Shuffled([&](const State& state) {
    return state.count > 0 && std::ranges::count(kinds, state.self.kind) &&
           (!beside || state.context == StateOf(*beside).context);
  });
  if (held.empty()) return std::nullopt;
  return held.front();
}

Step Author::With(Step step, Options options) {
  for (const auto& [option, number] : options) step[option] = number;
  return step;
}

bool Author::Try(Step step) {
  const bool may_flush = step.Waits() || step.verb == Verb::kFlush;
  if (may_flush && model_.has_gated_work() && !has_.flushes_gated) return false;
  step.thread = random_.Below(has_.threads);
  // A gate forbids releases, so none may be under way.
  if (step.thread != 0 && !has_.gates) step.overlaps = random_.Percent(50);
  // A wait that overlaps proves nothing until its thread's next step.
  if (step.Waits() && (is_ending_ || step.verb != Verb::kFinish)) {
    step.overlaps = false;
  }
  if (has_exited_) {
    step.thread = 0;
    step.overlaps = false;
  }
  trial_ = model_;
  trial_.Apply(step);
  if (trial_.breach().standing != Standing::kRequired ||
      !trial_.is_determined()) {
    return false;
  }
  std::swap(model_, trial_);
  script_.steps.push_back(std::move(step));
  return true;
}

bool Author::Try(Verb verb, std::optional<Object> operand) {
  return operand && Try({verb, {*operand}});
}

void Author::Force(const Step& step) {
  model_.Apply(step);
  model_.Forgive();
  script_.steps.push_back(step);
}

std::optional<Object> Author::Make(Verb verb, Kind kind,
                                   std::vector<Object> operands,
                                   Options options) {
  const Step step = With({verb, std::move(operands), Next(kind)}, options);
  return Try(step) ? step.made : std::nullopt;
}

std::optional<Object> Author::Tracked(Step command) {
  command.made = Next(Kind::kEvent);
  return Try(command) ? command.made : std::nullopt;
}

}  // namespace clguard::scripts
