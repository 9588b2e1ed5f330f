#include "layer/tools/check/check.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "layer/tools/check/baseline.h"
#include "layer/tools/check/expectations.h"
#include "layer/tools/check/json.h"
#include "layer/tools/check/markup.h"
#include "layer/tools/check/matrix.h"
#include "layer/tools/check/reduction.h"
#include "layer/tools/check/simplest_kernel.h"
#include "layer/tools/check/terminal.h"
#include "layer/tools/host/debugger.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/json_file.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/scripts/protocol.h"

namespace clguard::tools::check {
namespace {

// A program that passes may have won a race, and as a baseline would then make
// a regression out of nothing.
constexpr int kRunsAgainstLuck = 3;

std::string LoaderFile() {
  const auto modules = LoadedWith(LibexecPath() / scripts::kPlayer);
  const auto loader =
      std::find_if(modules.begin() + 1, modules.end(), IsOpenClLibrary);
  return loader == modules.end()
             ? kLoaderName
             : Printable(std::filesystem::canonical(*loader).string());
}

// The layer's memory of dead handles can take 100,000 cycles to reach its
// bound. This group gives up long before, and would blame the driver.
bool RunsWithLayer(const Row& row) {
  return row.scenario == nullptr ||
         row.scenario->group != scenarios::Group::kGrowth;
}

void AddCells(const Options& options, Results& results) {
  const bool with_layer =
      !options.without_layer && LayerLoads(results.devices.front());
  if (!with_layer && !options.without_layer && !Interrupted()) {
    if (!options.choice.requirements.empty()) {
      throw std::runtime_error(std::string("--require: ") + kLayerDoesNotLoad);
    }
    std::cerr << "clguard: warning: " << kLayerDoesNotLoad << '\n';
  }
  for (std::size_t device = 0; device < results.devices.size(); ++device) {
    for (std::size_t row = 0; row < results.rows.size(); ++row) {
      Cell cell;
      cell.device = device;
      cell.row = row;
      results.cells.push_back(cell);
      cell.layer = true;
      if (with_layer && RunsWithLayer(results.rows[row])) {
        results.cells.push_back(cell);
      }
    }
  }
}

void PrepareOutputs(const Options& options, const Results& results) {
  std::vector<std::string> inputs = options.expectations;
  inputs.push_back(options.baseline.value_or(""));
  for (const Row& row : results.rows) {
    if (row.group == kScriptsGroup) inputs.push_back(row.player_arguments[0]);
  }
  CheckOutputs(inputs, {options.json, options.junit, options.html,
                        options.write_expectations});
  if (options.save.empty()) return;
  const std::filesystem::path folder = PathOf(options.save);
  std::error_code ignored;  // CheckOutputs names the cause.
  std::filesystem::create_directories(folder, ignored);
  CheckOutputs({}, {(folder / "trial").string()});
}

bool MayBeLuck(const Row& row, const Cell& cell) {
  if (cell.layer || cell.tally.Overall() != Verdict::kClean ||
      row.IsWrongProgram() || row.ChecksPromises()) {
    return false;
  }
  if (row.IsScript()) return !row.Required();
  return row.scenario != nullptr &&
         row.scenario->group != scenarios::Group::kLifetime &&
         row.scenario->group != scenarios::Group::kNeverWorse;
}

Limits LimitsOf(const Options& options) {
  return {options.jobs, options.Timeout(),
          !options.no_backtraces && HasDebugger()};
}

// A wrong value would be a regression one way round and a fix the other.
void RequireSameJudging(const Results& baseline, const Options& options) {
  if (baseline.ignore_results == options.ignore_results) return;
  throw std::runtime_error(
      std::string("the baseline was recorded ") +
      (baseline.ignore_results ? "with" : "without") +
      " --ignore-results; check in the same way, or record it again");
}

// `absent` are the baseline's devices that are not checked. Each has gone,
// unless the user's selection accounts for it.
void NoteAbsent(const std::vector<Device>& absent, const Selection& selection,
                const std::vector<Device>& left_out, Results& results) {
  const auto matches = MatchDevices(absent, left_out);
  for (std::size_t i = 0; i < absent.size(); ++i) {
    if (!matches[i] && NamesFit(selection, absent[i])) {
      results.gone.push_back(absent[i]);
    } else {
      std::cerr << "clguard: warning: the baseline's device "
                << absent[i].Title() << " is not checked\n";
    }
  }
}

// Holds a cell, as it stands, against its baseline and the expectations.
void Assess(const Expectations& expectations, const Row& row, Cell& cell) {
  cell.expected = IsExpected(expectations, row, cell);
  cell.change = cell.baseline && !cell.expected && cell.tally.Runs() > 0
                    ? Compare(*cell.baseline, cell.tally, row)
                    : Change::kNone;
  cell.unexpected_passes.clear();
  for (const Expectation& line : expectations) {
    if (IsUnexpectedPass(line, row, cell)) {
      cell.unexpected_passes.push_back(line.origin);
    }
  }
}

void RunAndCompare(const Options& options, const Expectations& expectations,
                   Results& results) {
  const Limits limits = LimitsOf(options);
  RunCells(results, limits, "running",
           [&](const Cell&) { return std::max(options.runs, 1); });
  if (options.runs == 0) {
    RunCells(results, limits, "repeating faults that did not show",
             [&](const Cell& cell) {
               return MayBeLuck(results.rows[cell.row], cell) ? kRunsAgainstLuck
                                                              : 0;
             });
  }
  for (Cell& cell : results.cells) {
    Assess(expectations, results.rows[cell.row], cell);
  }
  RunCells(results, limits, "confirming changes", [](const Cell& cell) {
    return cell.change == Change::kNone && cell.unexpected_passes.empty()
               ? 0
               : kRunsToConfirm;
  });

  std::erase_if(results.cells,
                [](const Cell& cell) { return cell.tally.Runs() == 0; });
  results.SortCells();
  for (Cell& cell : results.cells) {
    Assess(expectations, results.rows[cell.row], cell);
    if (cell.tally.Runs() >= kRunsToConfirm) continue;
    // An interrupt may have left these unconfirmed.
    cell.change = Change::kNone;
    cell.unexpected_passes.clear();
  }
}

}  // namespace

std::chrono::nanoseconds DeviceOptions::Timeout() const {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      std::chrono::duration<double>(timeout));
}

void CheckOutputs(std::vector<std::string> inputs,
                  const std::vector<std::string>& outputs) {
  namespace fs = std::filesystem;
  for (const std::string& path : outputs) {
    if (path.empty()) continue;
    const fs::path file = fs::weakly_canonical(fs::absolute(PathOf(path)));
    std::error_code ignored;
    for (const std::string& other : inputs) {
      if (!other.empty() &&
          (fs::equivalent(file, PathOf(other), ignored) ||
           file == fs::weakly_canonical(fs::absolute(PathOf(other))))) {
        throw std::runtime_error(path +
                                 " is given twice; each input and each output "
                                 "needs a file of its own");
      }
    }
    inputs.push_back(path);
    const bool existed = fs::exists(PathOf(path), ignored);
    if (!std::ofstream(PathOf(path), std::ios::app)) {
      throw std::runtime_error("cannot write " + path + ": " +
                               std::strerror(errno));
    }
    if (!existed) fs::remove(file, ignored);
  }
}

int Check(const Options& options) {
  Results results;
  results.rows = ChooseRows(options.choice);
  const Expectations expectations = ReadExpectations(options.expectations);
  SkipRows(expectations, results.rows);
  const std::set<std::string> elsewhere =
      KeepShard(options.shard, results.rows);
  results.shard = options.shard;
  results.ignore_results = options.ignore_results;
  if (options.list) {
    PrintList(results.rows);
    return 0;
  }
  std::optional<Results> baseline;
  if (options.baseline) {
    baseline = ReadBaseline(*options.baseline);
    RequireSameJudging(*baseline, options);
    std::erase_if(baseline->cells, [&](const Cell& cell) {
      return elsewhere.contains(baseline->rows[cell.row].name);
    });
  }

  CatchInterrupts();
  DisableCoreDumps();
  std::vector<Device> left_out;
  results.devices = FindDevices(options.selection, &left_out);
  results.date =
      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
  results.loader = LoaderFile();
  AddCells(options, results);
  if (!options.ignore_results) TrySimplestKernel(results, LimitsOf(options));
  // With nothing to keep yet, leave earlier reports as they are.
  if (Interrupted()) return kInterruptedStatus;
  if (baseline) {
    NoteAbsent(AttachBaseline(*baseline, results), options.selection, left_out,
               results);
  }
  PrepareOutputs(options, results);
  if (std::ranges::any_of(results.rows, &Row::IsScript)) {
    for (Device& device : results.devices) {
      device.speed = MeasureSpeed(device, options.ignore_results);
    }
  }

  RunAndCompare(options, expectations, results);
  AddBacktraces(results, LimitsOf(options));
  if (!options.save.empty())
    SaveFailures(results, options.Timeout(), options.save,
                 LimitsOf(options).backtraces);
  results.interrupted = Interrupted();

  PrintResults(results);
  for (const auto& [path, format] :
       {std::pair(options.json, &ToJson), std::pair(options.junit, &ToJunit),
        std::pair(options.html, &ToHtml),
        std::pair(options.write_expectations, &ToExpectations)}) {
    if (!path.empty()) WriteTextFile(path, format(results));
  }
  if (results.interrupted) return kInterruptedStatus;
  return results.Passed() ? 0 : 1;
}

}  // namespace clguard::tools::check
