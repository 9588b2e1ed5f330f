// Reduces scripts on a device: one that the user names, or those of a search.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_REDUCTION_H_
#define CLGUARD_LAYER_TOOLS_CHECK_REDUCTION_H_

#include <chrono>
#include <optional>
#include <string>

#include "layer/tools/check/results.h"
#include "layer/tools/scripts/script.h"

namespace clguard::tools::check {

// For Device::speed. Throws std::runtime_error if the player is missing.
std::uint32_t MeasureSpeed(const Device& device, bool ignore_results);

struct Bench {
  const Device& device;
  bool layer = false;
  bool ignore_results = false;
  std::chrono::nanoseconds timeout{};
  bool traces_crashes = false;  // So as to keep their top frames. It needs gdb.
  int most_runs = 50;           // To see the script fail in.
};

struct Reduction {
  scripts::Script script;
  std::string comment;  // How it fails, how often, and on what.
  bool fails = false;   // If not, `script` is the one that was given.
};

// After an interrupt, the result is the smallest so far.
Reduction ReduceOn(const Bench& bench, const scripts::Script& script);

// Reduces the generated scripts that failed although they are required, or only
// with the layer, saves them in `folder`, and names the files in their cells.
// Throws std::runtime_error if it cannot write.
void SaveFailures(Results& results, std::chrono::nanoseconds timeout,
                  const std::string& folder, bool traces_crashes);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_REDUCTION_H_
