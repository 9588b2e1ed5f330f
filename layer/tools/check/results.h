// What a run of `clguard check` found: a matrix of scenarios by devices, each
// without the layer and with it. All text in it has been through Printable.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_RESULTS_H_
#define CLGUARD_LAYER_TOOLS_CHECK_RESULTS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layer/tools/host/process.h"
#include "layer/tools/scenarios/runner.h"

namespace clguard::tools::check {

using scenarios::Verdict;

struct Device {
  // Such as "Portable Computing Language: cpu-haswell (driver 7.1)".
  [[nodiscard]] std::string Title() const;

  std::string platform;
  std::string vendor;  // The platform's.
  std::string name;
  std::string type;
  std::string driver_version;
  // Makes a scenario use this device. Not kept in files.
  EnvironmentChanges environment;
  std::uint32_t speed = 0;  // As the player of scripts wants it. Nor is this.
};

inline constexpr char kProgramsGroup[] = "programs";
inline constexpr char kScriptsGroup[] = "scripts";
inline constexpr char kGeneratedGroup[] = "generated";

// A scenario, a script, or one of the user's programs.
struct Row {
  [[nodiscard]] bool Required() const;
  [[nodiscard]] bool IsWrongProgram() const;
  [[nodiscard]] bool ChecksPromises() const {
    return scenario != nullptr && scenarios::ChecksPromises(scenario->group);
  }
  [[nodiscard]] bool IsScript() const { return !player_arguments.empty(); }
  [[nodiscard]] bool IsGenerated() const { return group == kGeneratedGroup; }
  // Given with --require.
  [[nodiscard]] bool IsDemanded() const {
    return Required() && group == kProgramsGroup;
  }

  std::string name = {};
  std::string description = {};
  std::string group = {};
  std::string standing = {};
  std::string section = {};
  // One of these three says what to run.
  const scenarios::Scenario* scenario = nullptr;
  std::string shell_line = {};
  std::vector<std::string> player_arguments = {};
  std::chrono::nanoseconds own_time{};  // That a script takes on any driver.
  std::uint32_t seed = 0;               // Of a generated one.
  std::uint32_t index = 0;
};

Row RowFor(const scenarios::Scenario& scenario);

// How often each verdict came up.
struct Tally {
  [[nodiscard]] int Runs() const;
  [[nodiscard]] int Failures() const;
  // The commonest failure if there was any, so that a rare crash is not hidden.
  [[nodiscard]] Verdict Overall() const;
  // Whether some run crashed or hung, and so left promises unchecked.
  [[nodiscard]] bool WasCutShort() const;

  std::map<Verdict, int> counts;
  // Of a scenario of promises: in how many runs each was broken.
  std::map<std::string, int> broken;
};

enum class Change : std::uint8_t { kNone, kRegression, kFix, kFlaky, kChanged };
std::string_view Name(Change change);

// One run that was not clean.
struct Evidence {
  std::string detail;
  std::string command;    // Repeats that run alone.
  std::string output;     // The end of what it printed.
  std::string backtrace;  // Or a sanitizer's report.
  Command run;
  std::string step;  // What a scenario that crashed or hung was trying.
};

// What the layer reported.
struct Finding {
  std::string kind;
  std::string message;
  std::uint64_t count = 0;
  bool is_notice = false;
};

struct Cell {
  // Such as "crash (SIGSEGV) 3/5". The rate shows only if runs differ.
  [[nodiscard]] std::string Summary() const;
  // Of the overall verdict; empty if that is clean.
  [[nodiscard]] Evidence Example() const;
  // The broken promises, or only the new ones if some are in the baseline.
  [[nodiscard]] std::vector<std::string> BrokenPromises() const;
  // "without the layer" or "with the layer".
  [[nodiscard]] std::string_view Side() const;
  // Such as "double-release, leak".
  [[nodiscard]] std::string FindingKinds() const;

  std::size_t device = 0;
  std::size_t row = 0;
  bool layer = false;
  Tally tally;
  std::map<Verdict, Evidence> evidence;
  std::string advice;  // What to do about a failure, if that is known.
  std::vector<Finding> findings;  // Of the first run that had any.
  std::string saved;   // The file of a generated script that fails like this.
  int slow_runs = 0;   // That ran out of time, but not when repeated alone.
  double seconds = 0;  // Of all runs.
  std::optional<Tally> baseline;
  Change change = Change::kNone;
  bool expected = false;  // An expectations file foresees how it failed.
  // The lines of such a file that foresee a failure which did not come.
  std::vector<std::string> unexpected_passes;
};

// Which share of the rows a check runs. `index` starts at 1.
struct Shard {
  static constexpr std::uint32_t kMost = 100'000;

  // From "I/N". Throws std::runtime_error.
  static Shard Parse(const std::string& text);

  std::uint32_t index = 1;
  std::uint32_t count = 1;
};

std::string Summary(const Tally& tally, std::string_view signal = "");
std::string_view SideName(bool layer);

struct Results {
  // Null if it did not run. `cells` must be sorted.
  [[nodiscard]] const Cell* Find(std::size_t device, std::size_t row,
                                 bool layer) const;
  void SortCells();
  // Whether the cell makes the check fail: it is a regression, or it has no
  // baseline and failed although the specification requires its result. A
  // program of --require does unless every run is clean. An expected failure
  // does not, and an unexpected pass does.
  [[nodiscard]] bool Counts(const Cell& cell) const;
  // Whether it counts as a failure of a required result, with no baseline.
  [[nodiscard]] bool IsBreach(const Cell& cell) const;
  [[nodiscard]] bool Passed() const;
  // The last word, in one sentence.
  [[nodiscard]] std::string Conclusion() const;

  std::vector<Device> devices;
  std::vector<Row> rows;
  std::vector<Cell> cells;
  // With a baseline: for each device, the one that it was compared with.
  std::vector<std::optional<Device>> earlier_devices;
  // For each device, the baseline's results that have no counterpart.
  struct Missing {
    std::string scenario;
    bool layer = false;
  };
  std::vector<std::vector<Missing>> missing;
  std::vector<Device> gone;  // Devices of the baseline that are no longer here.
  Shard shard;
  std::string date;             // In UTC, as in ISO 8601.
  std::string loader;           // Its file.
  bool ignore_results = false;  // What kernels computed was not judged.
  bool interrupted = false;
};

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_RESULTS_H_
