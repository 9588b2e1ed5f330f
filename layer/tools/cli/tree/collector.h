// Lets `clguard run` answer for every process that a program starts: one
// report, and one exit status.

#ifndef CLGUARD_LAYER_TOOLS_CLI_TREE_COLLECTOR_H_
#define CLGUARD_LAYER_TOOLS_CLI_TREE_COLLECTOR_H_

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "layer/settings.h"
#include "layer/tools/host/process.h"
#include "layer/tools/host/temporary_folder.h"

namespace clguard::tools::tree {

struct Options {
  bool require_layer = false;
  bool summarise = false;
  std::string sarif;  // A path, or empty.
};

// As the command's program gets them. Throws std::runtime_error.
Settings SettingsOf(const Command& command);

class Collector {
 public:
  // Adds to the command's environment, and empties older output. Does nothing
  // unless a setting or an option needs it. Throws std::runtime_error.
  Collector(Options options, Command& command);
  ~Collector() { Close(); }
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  // Whether Conclude may have anything to do.
  bool AwaitsOutcome() const {
    return folder_ || !settings_.report.empty() || settings_.leaks;
  }

  // Writes the output, and returns how the run is to end. Throws
  // std::runtime_error if findings may have been lost.
  Outcome Conclude(const Outcome& outcome);

  // What to say last, after Conclude. Empty unless the options ask for it.
  const std::string& summary() const { return summary_; }

 private:
  void KeepCurrent(const std::filesystem::path& folder);
  void StopUpdating();
  void Close();
  void ExplainSignal(const Outcome& outcome) const;

  Options options_;
  Settings settings_;   // As the program gets them.
  std::string report_;  // Empty unless there is to be a merged one.
  std::optional<TemporaryFolder> folder_;
  std::string summary_;

  std::atomic<bool> updating_ = false;
  std::atomic<bool> stopping_ = false;
};

}  // namespace clguard::tools::tree

#endif  // CLGUARD_LAYER_TOOLS_CLI_TREE_COLLECTOR_H_
