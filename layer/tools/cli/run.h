// `clguard run` and `clguard test`: start a program under the layer.

#ifndef CLGUARD_LAYER_TOOLS_CLI_RUN_H_
#define CLGUARD_LAYER_TOOLS_CLI_RUN_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "layer/tools/cli/tree/collector.h"

namespace clguard::tools {

// Also for any fault of clguard's own.
inline constexpr int kUsageError = 2;

struct RunOptions {
  tree::Options tree;
  // Valid values, by the names of settings.def.
  std::map<std::string_view, std::string> settings;
  Period hang_after;
  bool isolate = false;
  bool no_preload = false;
  std::string record;                // A file, or empty.
  std::string opencl;                // A file, or empty.
  std::vector<std::string> command;  // Not empty.
};

// Ends this process as the program ended. Throws std::runtime_error if it
// cannot run the program as asked.
[[noreturn]] void Run(const RunOptions& options);

// Runs with every check that `options` do not set otherwise, and always ends
// with a summary.
[[noreturn]] void Test(RunOptions options);

}  // namespace clguard::tools

#endif  // CLGUARD_LAYER_TOOLS_CLI_RUN_H_
