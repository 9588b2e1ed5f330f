// Finds the user's own code in a finding's stacks. `root` is the folder of the
// user's project.

#ifndef CLGUARD_LAYER_TOOLS_CLI_TREE_SOURCES_H_
#define CLGUARD_LAYER_TOOLS_CLI_TREE_SOURCES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "layer/tools/host/reports.h"

namespace clguard::tools::tree {

// Relative to the root if it is there.
std::filesystem::path Located(const std::string& name,
                              const std::filesystem::path& root);

// Of a frame's source.
enum class Origin : std::uint8_t { kUnknown, kForeign, kOwn };
Origin OriginOf(const Json& frame, const std::filesystem::path& root);

// Each one's title, and its frames inside `finding`.
std::vector<std::pair<std::string, const Json*>> StacksOf(const Json& finding);

// The frames of the best origin, in the first stack that has any such.
// Innermost first.
std::vector<Json> BlamedFrames(const Json& finding,
                               const std::filesystem::path& root);

}  // namespace clguard::tools::tree

#endif  // CLGUARD_LAYER_TOOLS_CLI_TREE_SOURCES_H_
