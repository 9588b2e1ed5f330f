// `clguard merge`: one file of results from those of a check's shards.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_MERGE_H_
#define CLGUARD_LAYER_TOOLS_CHECK_MERGE_H_

#include <string>
#include <vector>

namespace clguard::tools::check {

struct MergeOptions {
  std::vector<std::string> files;
  std::string json;
};

// Throws std::runtime_error, and writes nothing, unless the files make one
// whole check of one driver.
void Merge(const MergeOptions& options);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_MERGE_H_
