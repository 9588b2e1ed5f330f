#include "layer/tools/check/reduction.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "layer/tools/check/json.h"
#include "layer/tools/check/reduction_frames.h"
#include "layer/tools/check/rows.h"
#include "layer/tools/check/runs.h"
#include "layer/tools/check/terminal.h"
#include "layer/tools/host/debugger.h"
#include "layer/tools/host/json_file.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/temporary_folder.h"
#include "layer/tools/scripts/generator.h"
#include "layer/tools/scripts/protocol.h"
#include "layer/tools/scripts/reducer.h"

namespace clguard::tools::check {
namespace {

using scenarios::FailureRate;
using scripts::Script;

constexpr std::size_t kMostReductions = 20;  // On each device.

// Such as "crash (SIGSEGV)". It leaves out the line that the player names.
std::string Symptom(Verdict verdict, const std::string& detail) {
  const std::size_t line_end = detail.find("): ");
  const std::string what =
      detail.starts_with("line ") && line_end != detail.npos
          ? detail.substr(line_end + 3)
          : detail;
  return std::string(Name(verdict)) +
         (what.empty() ? "" : " (" + Printable(what) + ')');
}

bool IsSlow(const std::string& symptom) {
  return symptom.starts_with(Name(Verdict::kHang)) ||
         symptom.starts_with(Name(Verdict::kWorkLost));
}

// Waiting out each hang in full would take most of a reduction's time.
enum class Haste : bool { kPatient, kHasty };

class Trials {
 public:
  explicit Trials(const Bench& bench) : bench_(bench) {}

  // Nothing if the run does not fail.
  std::optional<std::string> Play(const Script& script, Haste haste) {
    const std::string file = (folder_.path() / "trial.script").string();
    WriteTextFile(file, scripts::Format(script));
    const Row row = RowForScript(script, file);
    Setup setup{row, bench_.device, bench_.layer, bench_.ignore_results,
                bench_.timeout};
    if (haste == Haste::kHasty) {
      // The player must give up first, or lost work would look like a hang.
      constexpr std::chrono::milliseconds kPatience(100);
      setup.patience = kPatience.count();
      if (script.repeat == 0) {
        setup.timeout = std::min<std::chrono::nanoseconds>(
            setup.timeout, 2 * kPatience + 3 * usual_time_);
      }
    }
    const Played played = RunOnce(setup);
    last_command_ = played.command;
    last_timeout_ = setup.timeout + row.own_time;
    const auto& [verdict, detail] = played.judgement;
    if (Interrupted() || !IsFailure(verdict)) return std::nullopt;
    return Symptom(verdict, detail);
  }

  // Plays the last script again under the debugger, up to `runs` times or until
  // it has crashed `crashes` times. Returns the top frames of those crashes.
  std::set<std::string> Trace(int runs, int crashes) const {
    std::set<std::string> places;
    for (; runs > 0 && crashes > 0 && !Interrupted(); --runs) {
      std::string backtraces;
      RunTrapped(last_command_, last_timeout_, backtraces);
      if (const std::string top = TopFrames(backtraces); !top.empty()) {
        places.insert(top);
        --crashes;
      }
    }
    return places;
  }

  // Learns how long a run takes that does not hang.
  void TimeDevice() {
    const Script script =
        scripts::Parse(std::string(scripts::kHeader) +
                       "\ncontext c\nqueue q c\nprogram p c\nbuild p\nkernel k "
                       "p\nlaunch q k\nfinish q");
    const auto start = std::chrono::steady_clock::now();
    Play(script, Haste::kPatient);
    usual_time_ = std::chrono::steady_clock::now() - start;
  }

  // Plays until one symptom has come up often enough to tell its rate.
  std::map<std::string, FailureRate> Survey(const Script& script) {
    constexpr int kEnough = 8;
    constexpr int kEnoughSlow = 2;
    std::map<std::string, FailureRate> rates;
    int runs = 0;
    for (bool is_enough = false;
         !is_enough && runs < bench_.most_runs && !Interrupted();) {
      ++runs;
      if (const auto symptom = Play(script, Haste::kPatient)) {
        is_enough = ++rates[*symptom].failures ==
                    (IsSlow(*symptom) ? kEnoughSlow : kEnough);
      }
    }
    for (auto& [symptom, rate] : rates) rate.runs = runs;
    return rates;
  }

 private:
  const Bench& bench_;
  const TemporaryFolder folder_;
  std::chrono::nanoseconds usual_time_{};
  Command last_command_;
  std::chrono::nanoseconds last_timeout_{};
};

// Where a script crashes. A race may do so in several places.
class CrashSite {
 public:
  // Of the script that was played last, and failed at this rate.
  CrashSite(const Trials& trials, FailureRate rate)
      : trials_(trials),
        crashes_(rate.failures == rate.runs ? 1 : 3),
        runs_((crashes_ + 1) * rate.runs / rate.failures),
        places_(trials.Trace(runs_, crashes_)) {}

  // Whether the script that was played last crashes there too.
  bool IsReached() const {
    return places_.empty() ||
           std::ranges::any_of(
               trials_.Trace(runs_, crashes_),
               [&](const std::string& it) { return places_.contains(it); });
  }

  std::string Describe() const {
    std::string text;
    for (const std::string& it : places_) text += "\nIn " + Printable(it);
    return text;
  }

 private:
  const Trials& trials_;
  const int crashes_;
  const int runs_;
  const std::set<std::string> places_;
};

// Verbs that can often stand in for each other count as one.
std::set<scripts::Verb> VerbsOf(const Script& script) {
  using scripts::Verb;
  std::set<Verb> verbs;
  for (const scripts::Step& step : script.steps) {
    const bool is_transfer =
        step.verb >= Verb::kWrite && step.verb <= Verb::kCopy;
    if (IsCommand(step.verb)) verbs.insert(Verb::kMarker);
    if (is_transfer) verbs.insert(Verb::kWrite);
    if (step.Waits()) verbs.insert(Verb::kFinish);
    if (!is_transfer && !step.Waits() && step.verb != Verb::kFlush)
      verbs.insert(step.verb);
  }
  return verbs;
}

// A failure that only the layer has is a fault of its own.
bool IsLayers(const Results& results, const Cell& cell) {
  const Cell* bare = results.Find(cell.device, cell.row, false);
  return cell.layer && bare != nullptr && bare->tally.Failures() == 0;
}

}  // namespace

std::uint32_t MeasureSpeed(const Device& device, bool ignore_results) {
  Row row;
  row.player_arguments = {scripts::kSpeedFlag};
  const Played played =
      RunOnce({row, device, false, ignore_results, std::chrono::seconds(60)});
  const std::vector<std::string> lines =
      scenarios::ScenarioLines(played.outcome.out);
  // If the device fails at it, the scripts are there to show how.
  std::uint32_t speed = 0;
  return !lines.empty() && absl::SimpleAtoi(lines[0], &speed) ? speed : 0;
}

Reduction ReduceOn(const Bench& bench, const Script& script) {
  const std::string place = absl::StrCat(std::string(SideName(bench.layer)),
                                         ", on\n", bench.device.Title());
  Trials trials(bench);
  const std::map<std::string, FailureRate> rates = trials.Survey(script);
  if (rates.empty()) {
    return {script, absl::StrCat("It did not fail in ", bench.most_runs,
                                 " runs ", place)};
  }
  const auto commonest = std::ranges::max_element(
      rates, {}, [](const auto& it) { return it.second.failures; });
  const std::string& symptom = commonest->first;
  const auto describe = [&](FailureRate rate) {
    return absl::StrCat(symptom, " in ", rate.failures, " of ", rate.runs,
                        " runs ", place);
  };

  if (IsSlow(symptom)) trials.TimeDevice();
  std::optional<CrashSite> site;
  if (bench.traces_crashes && symptom.starts_with(Name(Verdict::kCrash))) {
    site.emplace(trials, commonest->second);
  }
  // The first pass neither waits out a hang nor starts the debugger.
  for (const bool is_thorough : {false, true}) {
    const Haste haste =
        IsSlow(symptom) && !is_thorough ? Haste::kHasty : Haste::kPatient;
    std::string traced;  // The last script that was seen to crash at the site.
    const Script reduced =
        scripts::Reduce(script, commonest->second, [&](const Script& it) {
          bool is_same = trials.Play(it, haste) == symptom;
          if (is_same && is_thorough && site && traced != Format(it)) {
            is_same = site->IsReached();
            if (is_same) traced = Format(it);
          }
          return Interrupted() ? scripts::Trial::kStop
                 : is_same     ? scripts::Trial::kSameFailure
                               : scripts::Trial::kOther;
        });
    const FailureRate rate = trials.Survey(reduced)[symptom];
    if (Interrupted()) {
      return {reduced, absl::StrCat(symptom, ", reduced in part, ", place),
              true};
    }
    if (rate.failures > 0 && (!site || is_thorough || site->IsReached())) {
      return {reduced, describe(rate) + (site ? site->Describe() : ""), true};
    }
  }
  return {script, "Not reduced: " + describe(commonest->second), true};
}

void SaveFailures(Results& results, std::chrono::nanoseconds timeout,
                  const std::string& folder, bool traces_crashes) {
  std::vector<Cell*> failed;
  for (Cell& cell : results.cells) {
    const Row& row = results.rows[cell.row];
    if (row.IsGenerated() && cell.tally.Failures() > 0 &&
        (row.Required() || IsLayers(results, cell))) {
      failed.push_back(&cell);
    }
  }
  struct Fault {
    std::string symptom;
    std::set<scripts::Verb> verbs;
    const Cell* cell;
  };
  std::map<std::size_t, std::vector<Fault>> faults;  // By device.
  ProgressBar progress("reducing", failed.size());
  for (Cell* cell : failed) {
    const Row& row = results.rows[cell->row];
    const Script script = scripts::Generate(row.seed, row.index);
    const std::string symptom =
        Symptom(cell->tally.Overall(), cell->Example().detail);
    const std::set<scripts::Verb> verbs = VerbsOf(script);
    const bool is_layers = IsLayers(results, *cell);
    std::vector<Fault>& known = faults[cell->device];
    const auto like = std::ranges::find_if(known, [&](const Fault& fault) {
      return fault.symptom == symptom &&
             std::ranges::includes(verbs, fault.verbs) &&
             (!is_layers || fault.cell->layer);
    });
    progress.Advance();
    if (like != known.end()) {
      cell->saved = like->cell->saved;
      continue;
    }

    const Device& device = results.devices[cell->device];
    const Reduction reduction =
        known.size() < kMostReductions && !Interrupted()
            ? ReduceOn({device, cell->layer, results.ignore_results, timeout,
                        traces_crashes},
                       script)
            : Reduction{script, absl::StrCat("Not reduced: ", symptom, " ",
                                             std::string(cell->Side()),
                                             ", on\n", device.Title())};
    const std::string name = absl::StrCat(
        row.name,
        results.devices.size() > 1 ? absl::StrCat("-device-", cell->device)
                                   : "",
        cell->layer ? "-with-layer" : "", scripts::kExtension);
    const std::string file = (PathOf(folder) / name).string();
    WriteTextFile(file, scripts::Format(reduction.script, reduction.comment));
    cell->saved = Printable(file);
    known.push_back({symptom, VerbsOf(reduction.script), cell});
  }
}

}  // namespace clguard::tools::check
