#include "layer/tools/check/runs.h"

#include <random>
#include <stdexcept>

#include "layer/tools/check/devices.h"
#include "layer/tools/check/json.h"
#include "layer/tools/check/sanitizer.h"
#include "layer/tools/host/debugger.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/reports.h"
#include "layer/tools/host/temporary_folder.h"
#include "layer/tools/scenarios/protocol.h"
#include "layer/tools/scripts/protocol.h"

namespace clguard::tools::check {
namespace {

constexpr std::size_t kMostFindings = 20;

Command CommandFor(const Setup& setup) {
  const Row& row = setup.row;
  EnvironmentChanges environment =
      EnvironmentFor(setup.device.environment, setup.layer);
  if (setup.ignore_results) {
    environment[scenarios::kIgnoreResultsVariable] = "1";
  } else if (!GetVariable(scenarios::kIgnoreResultsVariable).empty()) {
    environment[scenarios::kIgnoreResultsVariable] = std::nullopt;
  }
  // glibc then overwrites freed memory, so using it seldom goes unnoticed.
  environment["MALLOC_PERTURB_"] = "165";
  if (row.IsScript()) {
    environment[scripts::kSpeedVariable] = std::to_string(setup.device.speed);
    if (setup.patience != 0) {
      environment[scripts::kPatienceVariable] = std::to_string(setup.patience);
    }
    Command command{row.player_arguments, environment};
    command.arguments.insert(command.arguments.begin(),
                             (LibexecPath() / scripts::kPlayer).string());
    return command;
  }
  if (row.scenario == nullptr) {
    Command command = ShellCommand(row.shell_line);
    command.environment = environment;
    return command;
  }
  // The layer remembers each address that a handle has had, and under
  // AddressSanitizer's quarantine none comes again.
  if (setup.layer && row.name.ends_with("-do-not-grow") &&
      setup.device.environment.contains("LD_PRELOAD")) {
    std::optional<std::string>& options = environment["ASAN_OPTIONS"];
    options = options.value_or("") +
              ":quarantine_size_mb=0:thread_local_quarantine_size_kb=0";
  }
  if (row.scenario->group == scenarios::Group::kStress) {
    environment[scenarios::kSeedVariable] =
        std::to_string(std::random_device()());
  }
  return scenarios::CommandFor(*row.scenario, LibexecPath(), environment);
}

scenarios::Judgement JudgeRow(const Row& row, Outcome outcome) {
  if (row.IsScript()) return scenarios::Judge(scripts::kPlayedLine, 0, outcome);
  if (row.scenario != nullptr) return scenarios::Judge(*row.scenario, outcome);
  // A shell reports a child's fatal signal as 128 plus its number.
  if (outcome.kind == Outcome::Kind::kExited && outcome.code > 128 &&
      outcome.code < 160) {
    outcome.kind = Outcome::Kind::kSignaled;
    outcome.code -= 128;
  }
  return scenarios::JudgeProgram(outcome);
}

// sh says why and exits with 126 or 127, and cmd.exe with 9009.
bool ShellCouldNotRun(const Outcome& outcome) {
  return outcome.kind == Outcome::Kind::kExited && !outcome.err.empty() &&
         (outcome.code == 126 || outcome.code == 127 || outcome.code == 9009);
}

std::vector<Finding> FindingsIn(const TemporaryFolder& folder) {
  std::vector<Finding> findings;
  if (std::filesystem::is_empty(folder.path())) return findings;
  const Json report = MergeReports(folder.path());
  for (const std::string list : {"findings", "notices"}) {
    for (const Json& it : report.at(list)) {
      if (findings.size() == kMostFindings) break;
      findings.push_back({Printable(it.at("kind").get<std::string>()),
                          Printable(it.at("message").get<std::string>()),
                          it.at("count").get<std::uint64_t>(),
                          list == "notices"});
    }
  }
  return findings;
}

}  // namespace

Played RunOnce(const Setup& setup) {
  Played played;
  Command command = played.command = CommandFor(setup);
  std::optional<TemporaryFolder> reports;
  if (setup.layer && setup.keeps_findings) {
    SendReportsTo(reports.emplace().path(), command.environment);
  }
  Inspection inspection;
  if (setup.traces_hang) {
    inspection.inspect = [&](std::int64_t leader) {
      played.backtrace = BacktracesOfGroup(leader);
    };
  }
  const Outcome& outcome = played.outcome =
      RunCaptured(command, setup.timeout + setup.row.own_time, inspection);
  if (outcome.kind == Outcome::Kind::kNotStarted) {
    throw std::runtime_error(command.arguments[0] + ": " + Describe(outcome));
  }
  if (!setup.row.shell_line.empty() && !setup.layer &&
      ShellCouldNotRun(outcome)) {
    throw std::runtime_error(Printable(
        "cannot run " + setup.row.shell_line + ": " +
        outcome.err.substr(0, outcome.err.find_last_not_of("\r\n") + 1)));
  }
  played.step = scenarios::TakeSteps(played.outcome.err);
  played.judgement = JudgeRow(setup.row, outcome);
  // Its exit status can be anything, 0 included.
  if (const auto report = FindSanitizerReport(outcome.err)) {
    played.judgement = {Verdict::kCrash, report->summary};
    played.backtrace = report->text;
  }
  if (reports) played.findings = FindingsIn(*reports);
  return played;
}

}  // namespace clguard::tools::check
