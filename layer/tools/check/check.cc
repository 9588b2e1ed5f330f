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

// A faulty program that passes may have been lucky, and as a baseline would
// then make a regression out of nothing.
constexpr int kRunsAgainstLuck = 3;

std::string LoaderFile() {
  const auto modules = LoadedWith(LibexecPath() / scripts::kPlayer);
  const auto loader =
      std::find_if(modules.begin() + 1, modules.end(), IsOpenClLibrary);
  return loader == modules.end()
             ? kLoaderName
             : Printable(std::filesystem::canonical(*loader).string());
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
      if (with_layer) results.cells.push_back(cell);
    }
  }
}

void PrepareOutputs(const Options& options, const Results& results) {
  std::vector<std::string> inputs = {options.baseline.value_or("")};
  for (const Row& row : results.rows) {
    if (row.group == kScriptsGroup) inputs.push_back(row.player_arguments[0]);
  }
  CheckOutputs(inputs, {options.json, options.junit, options.html});
  if (options.save.empty()) return;
  const std::filesystem::path folder = PathOf(options.save);
  std::error_code ignored;  // CheckOutputs names the cause.
  std::filesystem::create_directories(folder, ignored);
  CheckOutputs({}, {(folder / "trial").string()});
}

bool MayBeLuck(const Row& row, const Cell& cell) {
  if (cell.layer || cell.tally.Overall() != Verdict::kClean) return false;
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

void RunAndCompare(const Options& options, Results& results) {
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
  const auto change = [&](const Cell& cell) {
    if (!cell.baseline || cell.tally.Runs() == 0) return Change::kNone;
    return Compare(*cell.baseline, cell.tally,
                   results.rows[cell.row].Required());
  };
  RunCells(results, limits, "confirming changes", [&](const Cell& cell) {
    return change(cell) == Change::kNone ? 0 : kRunsToConfirm;
  });

  std::erase_if(results.cells,
                [](const Cell& cell) { return cell.tally.Runs() == 0; });
  results.SortCells();
  for (Cell& cell : results.cells) {
    // An interrupt may have left a change unconfirmed.
    if (cell.tally.Runs() >= kRunsToConfirm) cell.change = change(cell);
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
  results.ignore_results = options.ignore_results;
  if (options.list) {
    PrintList(results.rows);
    return 0;
  }
  std::optional<Results> baseline;
  if (options.baseline) {
    baseline = ReadBaseline(*options.baseline);
    RequireSameJudging(*baseline, options);
  }

  CatchInterrupts();
  DisableCoreDumps();
  results.devices = FindDevices(options.selection);
  results.date =
      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
  results.loader = LoaderFile();
  AddCells(options, results);
  if (!options.ignore_results) TrySimplestKernel(results, LimitsOf(options));
  // With nothing to keep yet, leave earlier reports as they are.
  if (Interrupted()) return kInterruptedStatus;
  if (baseline) {
    for (const Device& absent : AttachBaseline(*baseline, results)) {
      std::cerr << "clguard: warning: the baseline's device " << absent.Title()
                << " is not checked\n";
    }
  }
  PrepareOutputs(options, results);
  if (std::ranges::any_of(results.rows, &Row::IsScript)) {
    for (Device& device : results.devices) {
      device.speed = MeasureSpeed(device, options.ignore_results);
    }
  }

  RunAndCompare(options, results);
  AddBacktraces(results, LimitsOf(options));
  if (!options.save.empty())
    SaveFailures(results, options.Timeout(), options.save,
                 LimitsOf(options).backtraces);
  results.interrupted = Interrupted();

  PrintResults(results);
  for (const auto& [path, format] :
       {std::pair(options.json, &ToJson), std::pair(options.junit, &ToJunit),
        std::pair(options.html, &ToHtml)}) {
    if (!path.empty()) WriteTextFile(path, format(results));
  }
  if (results.interrupted) return kInterruptedStatus;
  return results.Passed() ? 0 : 1;
}

}  // namespace clguard::tools::check
