// Runs a scenario in a process of its own and says how it went.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_RUNNER_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_RUNNER_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layer/tools/host/process.h"
#include "layer/tools/scenarios/catalog.h"

namespace clguard::scenarios {

enum class Verdict : std::uint8_t {
  kClean,
  kUnsupported,  // The device lacks what the scenario needs.
  kWorkLost,     // A normal exit, but some of the output never came.
  kWrongResult,
  kHang,
  kCrash,
};

constexpr bool IsFailure(Verdict verdict) {
  return verdict > Verdict::kUnsupported;
}

// Such as "work lost".
std::string_view Name(Verdict verdict);
std::optional<Verdict> ParseVerdict(std::string_view name);

struct Judgement {
  Verdict verdict = Verdict::kClean;
  std::string detail;  // The signal, or what was wrong.
};

// The command that runs `scenario` from the folder `libexec`.
tools::Command CommandFor(const Scenario& scenario,
                          const std::filesystem::path& libexec,
                          tools::EnvironmentChanges environment);

// Judges a process that ran to its end or timed out.
Judgement Judge(const Scenario& scenario, const tools::Outcome& outcome);

// The same, by what a clean run prints and its exit status.
Judgement Judge(std::string_view output, int status,
                const tools::Outcome& outcome);

// The same for any other program, which is clean if it exits with 0.
Judgement JudgeProgram(const tools::Outcome& outcome);

struct FailureRate {
  int failures = 0;
  int runs = 0;
};

// Fisher's exact test, one-sided: whether chance alone would put this many of
// all the failures into `worse` less than once in a hundred times.
bool FailsClearlyMore(FailureRate worse, FailureRate better);

// The lines of `output` that a scenario printed, without their prefix.
std::vector<std::string> ScenarioLines(std::string_view output);

// Removes the lines that name a scenario's steps from what it wrote to stderr,
// and returns the last step.
std::string TakeSteps(std::string& err);

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_RUNNER_H_
