// The last words of `clguard test`. A test runner may have swallowed all that
// the layer said, so they name each finding's place too.

#ifndef CLGUARD_LAYER_TOOLS_CLI_TREE_SUMMARY_H_
#define CLGUARD_LAYER_TOOLS_CLI_TREE_SUMMARY_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "layer/tools/host/process.h"
#include "layer/tools/host/reports.h"

namespace clguard::tools::tree {

// What has decided the status.
enum class Cause : std::uint8_t {
  kProgram,
  kFindings,
  kUnguarded,
  kStillRunning,
};

// Files under `root` get relative names.
std::string Summarise(const Json& merged, const Outcome& verdict, Cause cause,
                      const std::filesystem::path& root);

// For when clguard could not do its part.
std::string SummariseError(const Outcome& verdict, const std::string& error);

}  // namespace clguard::tools::tree

#endif  // CLGUARD_LAYER_TOOLS_CLI_TREE_SUMMARY_H_
