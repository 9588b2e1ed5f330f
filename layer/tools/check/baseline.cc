#include "layer/tools/check/baseline.h"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <string>

#include "layer/tools/scenarios/runner.h"

namespace clguard::tools::check {
namespace {

// From 0 to 1: the share of letter pairs that the names have in common.
double Likeness(const std::string& a, const std::string& b) {
  const auto pairs = [](const std::string& name) {
    std::set<std::string> found;
    for (std::size_t i = 0; i < name.size(); ++i)
      found.insert(name.substr(i, 2));
    return found;
  };
  const std::set<std::string> in_a = pairs(a);
  std::set<std::string> in_either = pairs(b);
  const std::size_t total = in_a.size() + in_either.size();
  in_either.insert(in_a.begin(), in_a.end());
  if (in_either.empty()) return 1;
  return static_cast<double>(total - in_either.size()) /
         static_cast<double>(in_either.size());
}

// 0 if they cannot be the same device. Two drivers often give one CPU the same
// name, so the platform weighs more than the device.
double Affinity(const Device& a, const Device& b) {
  if (a.type != b.type) return 0;
  if (a.platform != b.platform && a.vendor != b.vendor && a.name != b.name) {
    return 0;
  }
  return 2 * Likeness(a.platform, b.platform) +
         2 * Likeness(a.vendor, b.vendor) + Likeness(a.name, b.name);
}

bool FailsClearlyMore(const Tally& worse, const Tally& better) {
  return scenarios::FailsClearlyMore({worse.Failures(), worse.Runs()},
                                     {better.Failures(), better.Runs()});
}

bool AlwaysFails(const Tally& tally) {
  return tally.Failures() == tally.Runs();
}

Change CompareRates(const Tally& before, const Tally& now, bool required) {
  if (now.Overall() == Verdict::kUnsupported) {
    return before.Overall() == Verdict::kClean ? Change::kRegression
                                               : Change::kNone;
  }
  // A new feature has broken nothing, unless it breaks the specification.
  if (before.Overall() == Verdict::kUnsupported && !required) {
    return Change::kNone;
  }
  if (before.Failures() == 0 &&
      (AlwaysFails(now) || (required && now.Failures() > 1))) {
    return Change::kRegression;
  }
  if (AlwaysFails(before) && now.Failures() == 0) return Change::kFix;
  if (FailsClearlyMore(now, before)) return Change::kRegression;
  if (FailsClearlyMore(before, now)) return Change::kFix;
  const bool same = (before.Failures() == 0 && now.Failures() == 0) ||
                    (AlwaysFails(before) && AlwaysFails(now));
  return same ? Change::kNone : Change::kFlaky;
}

// Both have failures. A known one must not hide a new one in its scenario.
Change CompareFailures(const Tally& before, const Tally& now, const Row& row) {
  const bool is_other_kind =
      std::ranges::none_of(now.counts, [&](const auto& it) {
        return IsFailure(it.first) && before.counts.contains(it.first);
      });
  if (is_other_kind) {
    const bool now_stops = row.ChecksPromises() && AlwaysFails(now) &&
                           now.WasCutShort() && !before.WasCutShort();
    return now_stops ? Change::kRegression : Change::kChanged;
  }
  Change change = Change::kNone;
  for (const auto& [promise, runs] : now.broken) {
    if (before.broken.contains(promise)) continue;
    if (runs == now.Runs()) return Change::kRegression;
    change = Change::kFlaky;
  }
  const bool keeps_more = std::ranges::any_of(
      before.broken,
      [&](const auto& it) { return !now.broken.contains(it.first); });
  return keeps_more && change == Change::kNone ? Change::kChanged : change;
}

}  // namespace

std::vector<std::optional<std::size_t>> MatchDevices(
    const std::vector<Device>& devices, const std::vector<Device>& earlier) {
  struct Pair {
    double affinity;
    std::size_t device;
    std::size_t earlier;
  };
  std::vector<Pair> pairs;
  for (std::size_t d = 0; d < devices.size(); ++d) {
    for (std::size_t e = 0; e < earlier.size(); ++e) {
      const double affinity = Affinity(devices[d], earlier[e]);
      if (affinity > 0) pairs.push_back({affinity, d, e});
    }
  }
  // Stable, so that identical devices pair up in order.
  std::ranges::stable_sort(pairs, std::greater(), &Pair::affinity);

  std::vector<std::optional<std::size_t>> matches(devices.size());
  for (const Pair& pair : pairs) {
    if (!matches[pair.device] &&
        std::ranges::count(matches, std::optional(pair.earlier)) == 0) {
      matches[pair.device] = pair.earlier;
    }
  }
  return matches;
}

std::vector<Device> AttachBaseline(const Results& baseline, Results& results) {
  auto matches = MatchDevices(results.devices, baseline.devices);
  // With one on each side, the user has said what to compare.
  if (matches.size() == 1 && baseline.devices.size() == 1) matches[0] = 0;
  for (const std::optional<std::size_t>& match : matches) {
    results.earlier_devices.emplace_back();
    if (match) results.earlier_devices.back() = baseline.devices[*match];
  }
  // By the baseline's device, the name and the side.
  std::map<std::tuple<std::size_t, std::string_view, bool>, Cell*> cells;
  for (Cell& cell : results.cells) {
    if (const std::optional<std::size_t>& match = matches[cell.device]) {
      cells[{*match, results.rows[cell.row].name, cell.layer}] = &cell;
    }
  }
  results.missing.resize(matches.size());
  for (const Cell& earlier : baseline.cells) {
    const std::string& name = baseline.rows[earlier.row].name;
    const auto cell = cells.find({earlier.device, name, earlier.layer});
    const auto device =
        std::ranges::find(matches, std::optional(earlier.device));
    if (cell != cells.end()) {
      cell->second->baseline = earlier.tally;
    } else if (device != matches.end()) {
      results.missing[static_cast<std::size_t>(device - matches.begin())]
          .push_back({name, earlier.layer});
    }
  }

  std::vector<Device> absent;
  std::string titles;
  for (std::size_t e = 0; e < baseline.devices.size(); ++e) {
    if (std::ranges::count(matches, std::optional(e)) > 0) continue;
    absent.push_back(baseline.devices[e]);
    titles += "\n  " + absent.back().Title();
  }
  if (absent.size() == baseline.devices.size()) {
    throw std::runtime_error("none of the baseline's devices is here:" +
                             titles);
  }
  return absent;
}

Change Compare(const Tally& before, const Tally& now, const Row& row) {
  Change change = CompareRates(before, now, row.Required());
  if (change != Change::kRegression && before.Failures() > 0 &&
      now.Failures() > 0) {
    const Change in_kind = CompareFailures(before, now, row);
    if (in_kind != Change::kNone) change = in_kind;
  }
  // No driver owes a wrong program anything.
  const bool has_sign = change == Change::kRegression || change == Change::kFix;
  return has_sign && row.IsWrongProgram() ? Change::kChanged : change;
}

}  // namespace clguard::tools::check
