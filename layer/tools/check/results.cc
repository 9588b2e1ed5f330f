#include "layer/tools/check/results.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace clguard::tools::check {
namespace {

std::string Count(std::ptrdiff_t count, const char* one, const char* many) {
  return std::to_string(count) + ' ' + (count == 1 ? one : many);
}

auto PlaceOf(const Cell& cell) {
  return std::tuple(cell.device, cell.row, cell.layer);
}

}  // namespace

std::string Device::Title() const {
  return platform + ": " + name + " (driver " + driver_version + ")";
}

bool Row::Required() const {
  return standing == Name(scenarios::Standing::kRequired);
}

bool Row::IsWrongProgram() const {
  return standing == Name(scenarios::Standing::kProgramIsWrong);
}

Row RowFor(const scenarios::Scenario& scenario) {
  return {
      std::string(scenario.name),        std::string(scenario.description),
      std::string(Name(scenario.group)), std::string(Name(scenario.standing)),
      std::string(scenario.section),     &scenario};
}

int Tally::Runs() const {
  int runs = 0;
  for (const auto& [verdict, count] : counts) runs += count;
  return runs;
}

int Tally::Failures() const {
  int failures = 0;
  for (const auto& [verdict, count] : counts) {
    if (IsFailure(verdict)) failures += count;
  }
  return failures;
}

Verdict Tally::Overall() const {
  const auto found = std::ranges::max_element(counts, {}, [](const auto& it) {
    return std::tuple(IsFailure(it.first), it.second, it.first);
  });
  return found == counts.end() ? Verdict::kClean : found->first;
}

bool Tally::WasCutShort() const {
  return counts.contains(Verdict::kCrash) || counts.contains(Verdict::kHang);
}

Shard Shard::Parse(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  Shard shard;
  if (parts.size() != 2 || !absl::SimpleAtoi(parts[0], &shard.index) ||
      !absl::SimpleAtoi(parts[1], &shard.count) || shard.index == 0 ||
      shard.index > shard.count || shard.count > kMost) {
    throw std::runtime_error("a shard is I/N, with I from 1 to N and N up to " +
                             std::to_string(kMost));
  }
  return shard;
}

std::string_view Name(Change change) {
  constexpr std::string_view kNames[] = {"none", "regression", "fix", "flaky",
                                         "changed"};
  return kNames[static_cast<int>(change)];
}

std::string Summary(const Tally& tally, std::string_view signal) {
  std::string text;
  for (const auto& [verdict, count] : tally.counts) {
    if (verdict == Verdict::kClean && tally.counts.size() > 1) continue;
    if (!text.empty()) text += ", ";
    text += Name(verdict);
    if (verdict == Verdict::kCrash && !signal.empty()) {
      text += " (" + std::string(signal) + ")";
    }
    if (tally.counts.size() > 1) {
      text += ' ' + std::to_string(count) + '/' + std::to_string(tally.Runs());
    }
  }
  return text;
}

std::string_view SideName(bool layer) {
  return layer ? "with the layer" : "without the layer";
}

std::string Cell::Summary() const {
  const auto crash = evidence.find(Verdict::kCrash);
  const std::string cause = crash == evidence.end() ? "" : crash->second.detail;
  // A sanitizer's summary goes on after its name.
  return check::Summary(tally, cause.substr(0, cause.find(':')));
}

Evidence Cell::Example() const {
  const auto found = evidence.find(tally.Overall());
  return found == evidence.end() ? Evidence() : found->second;
}

std::vector<std::string> Cell::BrokenPromises() const {
  std::vector<std::string> all;
  std::vector<std::string> fresh;
  for (const auto& [promise, runs] : tally.broken) {
    all.push_back(promise);
    if (baseline && !baseline->broken.contains(promise)) {
      fresh.push_back(promise);
    }
  }
  return fresh.empty() ? all : fresh;
}

std::string_view Cell::Side() const { return SideName(layer); }

std::string Cell::FindingKinds() const {
  std::set<std::string> kinds;
  for (const Finding& finding : findings) kinds.insert(finding.kind);
  return absl::StrJoin(kinds, ", ");
}

const Cell* Results::Find(std::size_t device, std::size_t row,
                          bool layer) const {
  const std::tuple place(device, row, layer);
  const auto found = std::ranges::lower_bound(cells, place, {}, PlaceOf);
  return found != cells.end() && PlaceOf(*found) == place ? &*found : nullptr;
}

void Results::SortCells() { std::ranges::sort(cells, {}, PlaceOf); }

bool Results::Counts(const Cell& cell) const {
  if (rows[cell.row].IsDemanded()) {
    return cell.tally.Failures() > 0 ||
           cell.tally.counts.contains(Verdict::kUnsupported);
  }
  return cell.change == Change::kRegression || IsBreach(cell) ||
         !cell.unexpected_passes.empty();
}

bool Results::IsBreach(const Cell& cell) const {
  const Row& row = rows[cell.row];
  return row.Required() && !row.IsDemanded() && !cell.baseline &&
         !cell.expected && cell.tally.Failures() > 0;
}

bool Results::Passed() const {
  return gone.empty() && std::ranges::none_of(cells, [this](const Cell& cell) {
           return Counts(cell);
         });
}

std::string Results::Conclusion() const {
  std::string text = interrupted ? "Interrupted, with results so far: "
                     : Passed()  ? "Passed: "
                                 : "Failed: ";
  const char* end = ignore_results ? ". Kernels' results were ignored." : ".";
  const auto broken = std::ranges::count_if(
      cells, [this](const Cell& cell) { return IsBreach(cell); });
  const auto unmet = std::ranges::count_if(cells, [this](const Cell& cell) {
    return Counts(cell) && rows[cell.row].IsDemanded();
  });
  if (unmet > 0)
    text += Count(unmet, "result", "results") + " of --require not clean; ";
  if (!gone.empty()) {
    text += Count(std::ssize(gone), "device", "devices") +
            " of the baseline gone; ";
  }
  const auto passes = std::ranges::count_if(
      cells, [](const Cell& cell) { return !cell.unexpected_passes.empty(); });
  if (passes > 0) {
    text += Count(passes, "unexpected pass", "unexpected passes") + "; ";
  }
  if (const auto known = std::ranges::count(cells, true, &Cell::expected)) {
    text += Count(known, "failure", "failures") + " as expected; ";
  }
  const std::string required = Count(broken, "failure", "failures") +
                               " of a result that the specification requires";
  if (earlier_devices.empty()) return text + required + end;

  const auto changes = [this](Change change) {
    return std::ranges::count(cells, change, &Cell::change);
  };
  text += Count(changes(Change::kRegression), "regression", "regressions") +
          ", " + Count(changes(Change::kFix), "fix", "fixes") + ", " +
          std::to_string(changes(Change::kFlaky)) + " flaky";
  if (const auto changed = changes(Change::kChanged)) {
    text += ", " + std::to_string(changed) + " changed";
  }
  if (broken > 0) text += "; outside the baseline, " + required;
  return text + end;
}

}  // namespace clguard::tools::check
