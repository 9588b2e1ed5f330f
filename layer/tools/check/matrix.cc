#include "layer/tools/check/matrix.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "layer/tools/check/json.h"
#include "layer/tools/check/runs.h"
#include "layer/tools/check/terminal.h"
#include "layer/tools/host/debugger.h"
#include "layer/tools/scenarios/protocol.h"
#include "layer/tools/scripts/protocol.h"

namespace clguard::tools::check {
namespace {

constexpr std::size_t kOutputKept = 2000;  // Bytes of each stream.
constexpr std::size_t kBacktraceKept = std::size_t{64} << 10;

// One fault fails hundreds of generated scripts, or dozens of scenarios that a
// baseline has as clean. So only this many on a device get what takes long: a
// backtrace, or a second run that hangs as well.
constexpr int kGeneratedTraced = 10;
constexpr int kMostConfirmed = 2;

constexpr int kMoreTime = 3;  // Times as much, and at least:
constexpr std::chrono::seconds kLeastExtraTime(5);
// A scenario that compiles takes up to 20 times as long as most.
constexpr int kUsualRunsOfTime = 40;

std::string Tail(const std::string& text) {
  if (text.size() <= kOutputKept) return text;
  return "[...]" + text.substr(text.size() - kOutputKept);
}

std::string Head(const std::string& backtrace) {
  return Printable(backtrace.substr(0, kBacktraceKept));
}

void Record(const Row& row, const Played& played, Cell& cell) {
  const auto& [verdict, detail] = played.judgement;
  ++cell.tally.counts[verdict];
  cell.seconds += std::chrono::duration<double>(played.outcome.elapsed).count();
  if (cell.findings.empty()) cell.findings = played.findings;
  if (row.ChecksPromises() && IsFailure(verdict)) {
    for (const std::string& line :
         scenarios::ScenarioLines(played.outcome.out)) {
      if (line != scenarios::kKeptLine) ++cell.tally.broken[Printable(line)];
    }
  }
  if (verdict != Verdict::kClean && !cell.evidence.contains(verdict)) {
    cell.evidence[verdict] = {
        Printable(detail),
        Printable(ShellLine(played.command)),
        Printable(Tail(played.outcome.out) + Tail(played.outcome.err)),
        Head(played.backtrace),
        played.command,
        verdict >= Verdict::kHang ? Printable(played.step) : ""};
  }
}

// Calls `work` with each index below `count`, until it throws.
void InParallel(std::size_t count, int jobs, std::string_view activity,
                const std::function<void(std::size_t)>& work) {
  ProgressBar progress(activity, count);
  std::mutex drawing;
  std::atomic<std::size_t> next = 0;
  const auto job = [&] {
    for (std::size_t i = next++; i < count && !Interrupted(); i = next++) {
      try {
        work(i);
      } catch (const std::exception&) {
        next = count;
        throw;
      }
      const std::lock_guard hold(drawing);
      progress.Advance();
    }
  };
  std::vector<std::future<void>> futures(static_cast<std::size_t>(jobs));
  for (auto& it : futures) it = std::async(std::launch::async, job);
  for (auto& it : futures) it.get();
}

Setup SetupOf(const Results& results, const Limits& limits, const Cell& cell) {
  return {.row = results.rows[cell.row],
          .device = results.devices[cell.device],
          .layer = cell.layer,
          .ignore_results = results.ignore_results,
          .timeout = limits.timeout,
          .keeps_findings = true};
}

// A script gives up waiting for its work by itself.
bool RanOutOfTime(const Row& row, Verdict verdict) {
  return verdict == Verdict::kHang ||
         (row.IsScript() && verdict == Verdict::kWorkLost);
}

bool IsInBaseline(const Cell& cell, Verdict verdict) {
  return cell.baseline && cell.baseline->counts.contains(verdict);
}

// Whether running out of time could fail the check, and so needs another try.
bool TimeMatters(const Row& row, const Cell& cell) {
  return row.Required() || row.ChecksPromises() ||
         (cell.baseline && cell.baseline->Failures() == 0 &&
          !row.IsWrongProgram());
}

// The median of the scenarios' clean runs, which shows how busy the machine is.
std::chrono::nanoseconds UsualTime(const Results& results, std::size_t device) {
  std::vector<double> seconds;
  for (const Cell& cell : results.cells) {
    if (cell.device == device && results.rows[cell.row].scenario != nullptr &&
        cell.tally.Runs() > 0 && cell.tally.Overall() == Verdict::kClean) {
      seconds.push_back(cell.seconds / cell.tally.Runs());
    }
  }
  if (seconds.empty()) return {};
  std::ranges::sort(seconds);
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      std::chrono::duration<double>(seconds[seconds.size() / 2]));
}

struct Doubt {
  Cell* cell;
  Played played;
};

void Settle(const Results& results, const Limits& limits,
            const std::vector<Doubt>& doubts) {
  std::map<std::size_t, int> confirmed_on;  // By device.
  InParallel(
      doubts.size(), 1, "giving slow runs more time", [&](std::size_t i) {
        Cell* const cell = doubts[i].cell;
        const Played& first = doubts[i].played;
        Setup setup = SetupOf(results, limits, *cell);
        const auto has_run_out = [&](const Tally& tally) {
          return tally.counts.contains(first.judgement.verdict);
        };
        const bool is_limited = setup.row.IsGenerated() || cell->baseline;
        int& confirmed = confirmed_on[cell->device];
        if (has_run_out(cell->tally) ||
            (cell->baseline && has_run_out(*cell->baseline)) ||
            (is_limited && confirmed >= kMostConfirmed)) {
          return Record(setup.row, first, *cell);
        }
        setup.timeout = std::max(
            {kMoreTime * limits.timeout, limits.timeout + kLeastExtraTime,
             kUsualRunsOfTime * UsualTime(results, cell->device)});
        setup.patience = kMoreTime * scripts::kDefaultPatience;
        setup.traces_hang = limits.backtraces;
        const Played again = RunOnce(setup);
        if (again.outcome.kind == Outcome::Kind::kInterrupted) return;
        if (RanOutOfTime(setup.row, again.judgement.verdict)) {
          if (is_limited) ++confirmed;
        } else {
          ++cell->slow_runs;
        }
        Record(setup.row, again, *cell);
      });
}

}  // namespace

void RunCells(Results& results, const Limits& limits, std::string_view activity,
              const std::function<int(const Cell&)>& runs_wanted) {
  std::vector<Cell*> runs;
  for (Cell& cell : results.cells) {
    const int wanted = runs_wanted(cell);
    for (int i = cell.tally.Runs(); i < wanted; ++i) runs.push_back(&cell);
  }
  // One that cannot be run ends the check, so that is found out at once.
  std::stable_partition(runs.begin(), runs.end(), [&](const Cell* cell) {
    return !results.rows[cell->row].shell_line.empty();
  });

  std::mutex recording;
  std::vector<Doubt> doubts;
  InParallel(runs.size(), limits.jobs, activity, [&](std::size_t i) {
    Cell& cell = *runs[i];
    Setup setup = SetupOf(results, limits, cell);
    std::unique_lock hold(recording);
    setup.traces_hang = limits.backtraces && !TimeMatters(setup.row, cell) &&
                        !cell.evidence.contains(Verdict::kHang) &&
                        !IsInBaseline(cell, Verdict::kHang);
    hold.unlock();
    Played played = RunOnce(setup);
    if (played.outcome.kind == Outcome::Kind::kInterrupted) return;
    hold.lock();
    if (TimeMatters(setup.row, cell) &&
        RanOutOfTime(setup.row, played.judgement.verdict)) {
      doubts.push_back({&cell, std::move(played)});
    } else {
      Record(setup.row, played, cell);
    }
  });
  Settle(results, limits, doubts);
}

void AddBacktraces(Results& results, const Limits& limits) {
  if (!limits.backtraces) return;
  std::vector<Cell*> cells;
  std::map<std::size_t, int> generated;  // By device.
  for (Cell& cell : results.cells) {
    const Verdict verdict = cell.tally.Overall();
    // The debugger takes longer than all the runs together.
    if (IsInBaseline(cell, verdict) && !results.Counts(cell)) continue;
    const bool is_generated = results.rows[cell.row].IsGenerated();
    const bool wanted =
        verdict == Verdict::kCrash
            ? !is_generated || generated[cell.device]++ < kGeneratedTraced
            : verdict == Verdict::kHang && !is_generated;
    if (wanted && cell.evidence[verdict].backtrace.empty())
      cells.push_back(&cell);
  }
  InParallel(
      cells.size(), limits.jobs, "taking backtraces", [&](std::size_t i) {
        constexpr int kTries = 5;
        Cell& cell = *cells[i];
        const Verdict verdict = cell.tally.Overall();
        Evidence& evidence = cell.evidence[verdict];
        const auto timeout = limits.timeout + results.rows[cell.row].own_time;
        for (int tries = 0; tries < kTries; ++tries) {
          std::string backtrace;
          const Outcome outcome = RunTrapped(evidence.run, timeout, backtrace);
          // A crash that is trapped ends the run before its time.
          const bool crashed = outcome.elapsed < timeout;
          if (outcome.kind == Outcome::Kind::kExited) continue;
          if (crashed == (verdict == Verdict::kCrash))
            evidence.backtrace = Head(backtrace);
          return;
        }
      });
}

}  // namespace clguard::tools::check
