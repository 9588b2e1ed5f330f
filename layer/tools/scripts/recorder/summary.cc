#include "layer/tools/scripts/recorder/summary.h"

#include <algorithm>
#include <map>

namespace clguard::scripts {
namespace {

// What the older steps leave of an object.
struct Trace {
  Step creation;
  std::int64_t count = 1;
  bool is_needed = false;
  std::vector<Step> setup = {};  // Its build, destructors, maps or `set`.
  std::map<std::uint64_t, Step> arguments = {};
};
using Traces = std::map<std::uint32_t, Trace>;

void Follow(Step step, Traces& traces) {
  step.thread = 0;
  step.overlaps = false;
  step.after.clear();
  step[Option::kNotify] = 0;
  if (step.made) {
    traces[step.made->id].creation =
        IsCommand(step.verb)
            ? Step{Verb::kMarker, {step.operands[0]}, step.made}
            : step;
  }
  if (step.operands.empty()) return;
  const auto found = traces.find(
      (IsCommand(step.verb) ? step.operands.back() : step.operands[0]).id);
  if (found == traces.end()) return;
  Trace& trace = found->second;
  step.made.reset();
  switch (step.verb) {
    case Verb::kRetain:
      ++trace.count;
      break;
    case Verb::kRelease:
      --trace.count;
      break;
    case Verb::kArgument:
      trace.arguments[step[Option::kIndex]] = step;
      break;
    case Verb::kBuild:
      trace.setup = {step};
      break;
    case Verb::kUnmap: {
      const auto map = std::find_if(
          trace.setup.rbegin(), trace.setup.rend(), [&](const Step& it) {
            return it.verb == Verb::kMap &&
                   it[Option::kOffset] == step[Option::kOffset];
          });
      if (map != trace.setup.rend()) trace.setup.erase(std::prev(map.base()));
      break;
    }
    case Verb::kMap:
    case Verb::kSet:
    case Verb::kDestructor:
      trace.setup.push_back(step);
      break;
    default:
      break;
  }
}

void Need(Object first, Traces& traces) {
  for (std::vector<Object> open = {first}; !open.empty();) {
    const auto found = traces.find(open.back().id);
    open.pop_back();
    if (found == traces.end() || found->second.is_needed) continue;
    Trace& trace = found->second;
    trace.is_needed = true;
    const auto add = [&](const Step& step) {
      open.insert(open.end(), step.operands.begin(), step.operands.end());
    };
    add(trace.creation);
    std::ranges::for_each(trace.setup, add);
    for (const auto& [index, argument] : trace.arguments) add(argument);
  }
}

std::vector<Step> Write(const Traces& traces, std::size_t most) {
  Step mark{Verb::kSkip};
  mark.skipped = "earlier-calls";
  std::vector<Step> made = {mark};
  std::vector<Step> set_up;
  std::vector<Step> finished;
  std::vector<Step> counted;
  for (const auto& [id, trace] : traces) {
    if (!trace.is_needed) continue;
    const Object self = trace.creation.made.value_or(kRootDevice);
    made.push_back(trace.creation);
    std::vector<Step>& setup = self.kind == Kind::kProgram ? made : set_up;
    setup.insert(setup.end(), trace.setup.begin(), trace.setup.end());
    for (const auto& [index, step] : trace.arguments) set_up.push_back(step);
    if (self.kind == Kind::kQueue) finished.push_back({Verb::kFinish, {self}});
    if (trace.count <= 0) counted.push_back({Verb::kRelease, {self}});
    for (std::int64_t i = 1; i < trace.count && counted.size() <= most; ++i) {
      counted.push_back({Verb::kRetain, {self}});
    }
  }
  for (const std::vector<Step>* part : {&set_up, &finished, &counted}) {
    made.insert(made.end(), part->begin(), part->end());
  }
  return made;
}

}  // namespace

std::optional<std::vector<Step>> Summarise(const std::vector<Step>& steps,
                                           std::size_t older,
                                           std::size_t most) {
  Traces traces;
  for (std::size_t i = 0; i < older; ++i) {
    if (steps[i].verb == Verb::kExit) return std::nullopt;
    Follow(steps[i], traces);
  }
  for (std::size_t i = older; i < steps.size(); ++i) {
    for (const Object object : steps[i].Names()) Need(object, traces);
  }
  // A program that leaks an event with each command keeps all else.
  const auto need_live = [&](bool events) {
    for (const auto& [id, trace] : traces) {
      const Object self = trace.creation.made.value_or(kRootDevice);
      if (trace.count > 0 && (events || self.kind != Kind::kEvent)) {
        Need(self, traces);
      }
    }
  };
  for (const auto& [id, trace] : traces) {
    if (trace.creation.verb == Verb::kAtExit)
      Need({id, Kind::kHandler}, traces);
  }
  std::optional<std::vector<Step>> summary;
  for (int round = 0; round < 3; ++round) {
    if (round > 0) need_live(round == 2);
    std::vector<Step> longer = Write(traces, most);
    if (longer.size() > most) break;
    summary = std::move(longer);
  }
  return summary;
}

}  // namespace clguard::scripts
