#include "layer/tools/check/terminal.h"

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

#include <algorithm>
#include <iostream>
#include <set>
#include <sstream>
#include <string>
#include <utility>

namespace clguard::tools::check {
namespace {

constexpr char kBold[] = "1";
constexpr char kDim[] = "2";
constexpr char kRed[] = "1;31";
constexpr char kGreen[] = "32";
constexpr char kYellow[] = "33";

constexpr std::size_t kNameWidth = 40;
constexpr std::size_t kStandingWidth = 24;
constexpr std::size_t kOutcomeWidth = 24;
constexpr std::size_t kWrapWidth = 96;

// The files have more than a screen can take.
constexpr int kMostGeneratedListed = 20;
constexpr std::size_t kMostPromisesListed = 5;
constexpr int kMostBacktracesShown = 3;
constexpr int kMostBacktraceLines = 200;

bool IsTerminal(int descriptor) {
  return isatty(descriptor) != 0 && GetVariable("TERM") != "dumb";
}

// `text` in `style`, and then spaces up to `width`, at least one.
std::string Styled(const char* style, std::string_view text,
                   std::size_t width = 0) {
  static const bool colour = IsTerminal(1) && GetVariable("NO_COLOR").empty();
  std::string styled(text);
  if (colour) styled = std::string("\33[") + style + 'm' + styled + "\33[0m";
  if (width > 0) styled.append(width - std::min(width - 1, text.size()), ' ');
  return styled;
}

std::string CellText(const Results& results, const Cell* cell,
                     std::size_t width) {
  if (cell == nullptr) return Styled(kDim, "-", width);
  if (results.Counts(*cell)) return Styled(kRed, cell->Summary() + " !", width);
  const Verdict verdict = cell->tally.Overall();
  return Styled(IsFailure(verdict)           ? kYellow
                : verdict == Verdict::kClean ? kGreen
                                             : kDim,
                cell->Summary(), width);
}

std::string CleanShare(const Results& results, std::size_t device, bool layer,
                       bool only_generated) {
  int clean = 0;
  int ran = 0;
  for (const Cell& cell : results.cells) {
    if (cell.device != device || cell.layer != layer ||
        (only_generated && !results.rows[cell.row].IsGenerated()))
      continue;
    if (cell.tally.Overall() == Verdict::kClean) ++clean;
    if (cell.tally.Overall() != Verdict::kUnsupported) ++ran;
  }
  if (ran == 0) return "-";
  return std::to_string(clean) + " of " + std::to_string(ran) + " clean";
}

void PrintTable(const Results& results, std::size_t device) {
  std::cout << Styled(kBold, results.devices[device].Title()) << '\n';
  if (!results.earlier_devices.empty()) {
    const std::optional<Device>& earlier = results.earlier_devices[device];
    std::cout << (earlier ? "compared with " + earlier->Title()
                          : "not in the baseline")
              << '\n';
  }
  std::string group;
  // Of generated scripts, the table has only the totals.
  const auto print_share = [&](const std::string& title, bool generated) {
    std::cout << Styled(kBold, title, kNameWidth + kStandingWidth)
              << Styled(kBold, CleanShare(results, device, false, generated),
                        kOutcomeWidth)
              << Styled(kBold, CleanShare(results, device, true, generated))
              << '\n';
  };
  for (std::size_t index = 0; index < results.rows.size(); ++index) {
    const Row& row = results.rows[index];
    const Cell* without = results.Find(device, index, false);
    const Cell* with = results.Find(device, index, true);
    if (without == nullptr && with == nullptr) continue;
    if (row.group != group) {
      group = row.group;
      std::cout << '\n'
                << Styled(kBold, group, kNameWidth)
                << Styled(kBold, "specification", kStandingWidth)
                << Styled(kBold, SideName(false), kOutcomeWidth)
                << Styled(kBold, SideName(true)) << '\n';
    }
    if (row.IsGenerated()) {
      print_share("  seed " + std::to_string(row.seed), true);
      while (index + 1 < results.rows.size() &&
             results.rows[index + 1].IsGenerated())
        ++index;
      continue;
    }
    std::cout << Styled("0", "  " + row.name, kNameWidth)
              << Styled(kDim, row.standing, kStandingWidth)
              << CellText(results, without, kOutcomeWidth)
              << CellText(results, with, 0);
    if (with != nullptr && !with->findings.empty()) {
      std::cout << Styled(kDim, " [" + with->FindingKinds() + ']');
    }
    std::cout << '\n';
  }
  print_share("total", false);
  std::cout << '\n';
}

void PrintMissing(const Results& results, std::size_t device) {
  std::map<std::string, std::set<bool>> sides;
  for (const auto& [name, layer] : results.missing[device])
    sides[name].insert(layer);
  if (sides.empty()) return;
  std::cout << Styled(kBold, "In the baseline, but not run") << '\n';
  std::string line;
  for (const auto& [name, layers] : sides) {
    const std::string entry = layers.size() == 1 && *layers.begin()
                                  ? name + ' ' + std::string(SideName(true))
                                  : name;
    if (!line.empty() && line.size() + entry.size() > kWrapWidth) {
      std::cout << "  " << std::exchange(line, "") << ",\n";
    }
    line += (line.empty() ? "" : ", ") + entry;
  }
  std::cout << "  " << line << "\n\n";
}

void PrintCell(const Results& results, const Cell& cell, bool with_backtrace) {
  std::cout << "  " << results.rows[cell.row].name << ' ' << cell.Side();
  if (results.devices.size() > 1) {
    std::cout << " on " << results.devices[cell.device].name;
  }
  std::cout << ": " << cell.Summary();
  const Evidence example = cell.Example();
  if (cell.Summary().find(example.detail) == std::string::npos &&
      !cell.tally.broken.contains(example.detail)) {
    std::cout << " (" << example.detail << ')';
  }
  if (!example.step.empty()) std::cout << " at " << example.step;
  if (cell.change != Change::kNone) {
    std::cout << "; was " << Summary(*cell.baseline);
  }
  std::cout << '\n';
  if (!cell.advice.empty()) std::cout << "    " << cell.advice << '\n';
  const Row& row = results.rows[cell.row];
  if (row.IsScript() && !row.Required())
    std::cout << "    " << row.description << '\n';
  if (row.scenario != nullptr && row.Required() && results.Counts(cell)) {
    std::cout << "    " << row.description << " (" << row.section << ")\n";
  }
  const std::vector<std::string> broken = cell.BrokenPromises();
  for (std::size_t i = 0; i < std::min(broken.size(), kMostPromisesListed);
       ++i) {
    std::cout << "    broken: " << broken[i] << '\n';
  }
  if (broken.size() > kMostPromisesListed) {
    std::cout << "    and " << broken.size() - kMostPromisesListed << " more\n";
  }
  for (const std::string& line : cell.unexpected_passes) {
    std::cout << "    remove " << line << '\n';
  }
  if (!cell.saved.empty()) std::cout << "    see " << cell.saved << '\n';
  for (const Finding& finding : cell.findings) {
    std::cout << "    " << finding.message << '\n';
  }
  if (!example.command.empty()) {
    std::cout << "    " << Styled(kDim, example.command) << '\n';
  }
  std::istringstream lines(with_backtrace ? example.backtrace : "");
  int count = 0;
  for (std::string line;
       std::getline(lines, line) && count++ < kMostBacktraceLines;) {
    std::cout << "      " << line << '\n';
  }
}

template <typename Predicate>
void PrintCells(const Results& results, const char* heading, Predicate wanted) {
  if (std::ranges::none_of(results.cells, wanted)) return;
  std::cout << Styled(kBold, heading) << '\n';
  const auto traced =
      std::ranges::count_if(results.cells, [&](const Cell& cell) {
        return wanted(cell) && !cell.Example().backtrace.empty();
      });
  int generated = 0;
  int backtraces = 0;
  for (const Cell& cell : results.cells) {
    if (!wanted(cell) || (results.rows[cell.row].IsGenerated() &&
                          ++generated > kMostGeneratedListed))
      continue;
    const bool with_backtrace =
        !cell.Example().backtrace.empty() &&
        (results.Counts(cell) || traced <= kMostBacktracesShown) &&
        ++backtraces <= kMostBacktracesShown;
    PrintCell(results, cell, with_backtrace);
  }
  if (generated > kMostGeneratedListed) {
    std::cout << "  and " << generated - kMostGeneratedListed
              << " more of generated scripts\n";
  }
  if (traced > kMostBacktracesShown) {
    std::cout << "  --json, --junit and --html give all " << traced
              << " backtraces\n";
  }
  std::cout << '\n';
}

}  // namespace

ProgressBar::ProgressBar(std::string_view activity, std::size_t total)
    : activity_(activity), total_(total), visible_(total > 0 && IsTerminal(2)) {
  Draw();
}

ProgressBar::~ProgressBar() {
  if (visible_) std::cerr << "\r\33[K";
}

void ProgressBar::Advance() {
  ++done_;
  Draw();
}

void ProgressBar::Draw() const {
  if (!visible_) return;
  constexpr std::size_t kWidth = 40;
  std::string bar(kWidth * done_ / total_, '#');
  bar.resize(kWidth, '.');
  std::cerr << "\r[" << bar << "] " << done_ << '/' << total_ << ' '
            << activity_;
}

void PrintList(const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    std::cout << Styled(kBold, row.name, kNameWidth)
              << Styled("0", row.group, 13) << row.standing;
    if (!row.section.empty()) std::cout << " (" << row.section << ')';
    std::cout << "\n    " << row.description << '\n';
  }
}

void PrintResults(const Results& results) {
  for (std::size_t device = 0; device < results.devices.size(); ++device) {
    PrintTable(results, device);
    if (!results.missing.empty()) PrintMissing(results, device);
  }
  // What matters most comes last, where it stays on the screen.
  PrintCells(results, "Out of time at first, but not when run alone with more",
             [](const Cell& cell) { return cell.slow_runs != 0; });
  PrintCells(results, "Failures that do not count", [&](const Cell& cell) {
    return cell.tally.Failures() > 0 && cell.change == Change::kNone &&
           !results.Counts(cell);
  });
  PrintCells(results, "Flaky, so neither a regression nor a fix",
             [](const Cell& cell) { return cell.change == Change::kFlaky; });
  PrintCells(results, "Changed, but neither a regression nor a fix",
             [](const Cell& cell) { return cell.change == Change::kChanged; });
  PrintCells(results, "Expected to fail, but passed",
             [](const Cell& cell) { return !cell.unexpected_passes.empty(); });
  PrintCells(results, "Fixes",
             [](const Cell& cell) { return cell.change == Change::kFix; });
  PrintCells(results, "Regressions", [](const Cell& cell) {
    return cell.change == Change::kRegression;
  });
  PrintCells(results, "Failures of what the specification requires",
             [&](const Cell& cell) { return results.IsBreach(cell); });
  PrintCells(results, "Programs of --require that are not clean",
             [&](const Cell& cell) {
               return results.Counts(cell) &&
                      results.rows[cell.row].IsDemanded() &&
                      cell.change != Change::kRegression;
             });
  for (const Device& device : results.gone) {
    std::cout << Styled(kBold, "Gone since the baseline: ") << device.Title()
              << "\n\n";
  }
  std::cout << Styled(results.Passed() ? kGreen : kRed, results.Conclusion())
            << '\n';
}

}  // namespace clguard::tools::check
