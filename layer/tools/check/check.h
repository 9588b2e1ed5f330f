// `clguard check`: regression tests for a driver.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_CHECK_H_
#define CLGUARD_LAYER_TOOLS_CHECK_CHECK_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "layer/tools/check/devices.h"
#include "layer/tools/check/rows.h"

namespace clguard::tools::check {

inline constexpr int kInterruptedStatus = 130;
inline constexpr char kLayerDoesNotLoad[] =
    "the OpenCL loader does not start the layer, so nothing runs with it; "
    "`clguard doctor` says why";

// What `clguard reduce` takes too.
struct DeviceOptions {
  [[nodiscard]] std::chrono::nanoseconds Timeout() const;

  Selection selection;
  bool ignore_results = false;
  double timeout = 10;
};

struct Options : DeviceOptions {
  Choice choice;
  bool list = false;
  bool without_layer = false;
  bool no_backtraces = false;
  int runs = 0;  // 0: not given.
  int jobs = 1;
  std::string json;
  std::string junit;
  std::string html;
  std::string save;
  std::optional<std::string> baseline;
  std::vector<std::string> expectations;
  std::string write_expectations;
  Shard shard;
};

// Returns the exit status, or throws a std::exception whose text names what was
// wrong with the request.
int Check(const Options& options);

// Throws std::runtime_error if an output cannot be written, or is one of the
// other files. Called before the runs, so that minutes of them are not wasted.
// Empty paths are left out, and no file is changed.
void CheckOutputs(std::vector<std::string> inputs,
                  const std::vector<std::string>& outputs);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_CHECK_H_
