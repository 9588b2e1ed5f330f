#include "layer/tools/scenarios/runner.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <sstream>
#include <utility>

#include "layer/tools/scenarios/protocol.h"

namespace clguard::scenarios {
namespace {

constexpr std::string_view kVerdictNames[] = {
    "clean", "unsupported", "work lost", "wrong result", "hang", "crash"};

// What follows `prefix` in each line that holds it. A driver may have left its
// own line unfinished.
std::vector<std::string> LinesAfter(std::string_view prefix,
                                    std::string_view text) {
  std::vector<std::string> lines;
  std::istringstream stream{std::string(text)};
  for (std::string line; std::getline(stream, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (const std::size_t at = line.find(prefix); at != std::string::npos) {
      lines.push_back(line.substr(at + prefix.size()));
    }
  }
  return lines;
}

Judgement JudgeOutput(const std::vector<std::string>& expected,
                      const std::vector<std::string>& printed) {
  auto next = printed.begin();
  std::optional<std::string> missing;
  for (const std::string& line : expected) {
    if (next != printed.end() && *next == line) {
      ++next;
    } else if (!missing) {
      missing = line;
    }
  }
  if (next != printed.end()) return {Verdict::kWrongResult, *next};
  if (missing) return {Verdict::kWorkLost, "never printed: " + *missing};
  return {};
}

double LogChoose(int n, int k) {
  return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1);
}

}  // namespace

std::string_view Name(Verdict verdict) {
  return kVerdictNames[static_cast<int>(verdict)];
}

std::optional<Verdict> ParseVerdict(std::string_view name) {
  const auto* found = std::ranges::find(kVerdictNames, name);
  if (found == std::end(kVerdictNames)) return std::nullopt;
  return static_cast<Verdict>(found - kVerdictNames);
}

tools::Command CommandFor(const Scenario& scenario,
                          const std::filesystem::path& libexec,
                          tools::EnvironmentChanges environment) {
  return {{(libexec / scenario.program).string(), std::string(scenario.name)},
          std::move(environment)};
}

Judgement Judge(const Scenario& scenario, const tools::Outcome& outcome) {
  return Judge(scenario.output, scenario.status, outcome);
}

Judgement Judge(std::string_view output, int status,
                const tools::Outcome& outcome) {
  if (outcome.kind != tools::Outcome::Kind::kExited)
    return JudgeProgram(outcome);
  const std::vector<std::string> printed = ScenarioLines(outcome.out);
  if (outcome.code == status) {
    return JudgeOutput(LinesAfter("", output), printed);
  }
  if (outcome.code == kUnsupportedStatus && !printed.empty()) {
    return {Verdict::kUnsupported, printed.back()};
  }
  if (outcome.code == kWorkLostStatus && !printed.empty()) {
    return {Verdict::kWorkLost, printed.back()};
  }
  if (outcome.code == kWrongResultStatus && !printed.empty()) {
    return {Verdict::kWrongResult, printed.back()};
  }
  return {Verdict::kWrongResult, tools::Describe(outcome)};
}

Judgement JudgeProgram(const tools::Outcome& outcome) {
  if (outcome.Succeeded()) return {};
  switch (outcome.kind) {
    case tools::Outcome::Kind::kSignaled:
      return {Verdict::kCrash, tools::SignalName(outcome.code)};
    case tools::Outcome::Kind::kTimedOut:
      return {Verdict::kHang, ""};
    case tools::Outcome::Kind::kExited:
      if (outcome.code == kUnsupportedStatus) {
        return {Verdict::kUnsupported, tools::Describe(outcome)};
      }
      [[fallthrough]];
    default:
      return {Verdict::kWrongResult, tools::Describe(outcome)};
  }
}

bool FailsClearlyMore(FailureRate worse, FailureRate better) {
  const int failures = worse.failures + better.failures;
  const int runs = worse.runs + better.runs;
  double chance = 0;
  for (int k = worse.failures; k <= std::min(failures, worse.runs); ++k) {
    chance += std::exp(LogChoose(worse.runs, k) +
                       LogChoose(better.runs, failures - k) -
                       LogChoose(runs, failures));
  }
  return chance < 0.01;
}

std::vector<std::string> ScenarioLines(std::string_view output) {
  return LinesAfter(kLinePrefix, output);
}

std::string TakeSteps(std::string& err) {
  const std::vector<std::string> steps = LinesAfter(kStepPrefix, err);
  if (steps.empty()) return "";
  std::istringstream stream(std::exchange(err, ""));
  for (std::string line; std::getline(stream, line);) {
    const std::size_t at = line.find(kStepPrefix);
    if (at != 0) err += line.substr(0, at) + '\n';
  }
  return steps.back();
}

}  // namespace clguard::scenarios
