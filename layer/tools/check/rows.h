// Chooses the rows of the matrix.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_ROWS_H_
#define CLGUARD_LAYER_TOOLS_CHECK_ROWS_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "layer/tools/check/results.h"
#include "layer/tools/scripts/script.h"

namespace clguard::tools::check {

struct Choice {
  std::vector<std::string> filters;
  std::vector<std::string> programs;
  std::vector<std::string> requirements;  // Each is NAME=COMMAND.
  std::vector<std::string> scripts;       // Files or folders.
  std::uint32_t generated = 0;
  std::uint32_t seed = 1;
};

// Throws std::runtime_error, which names what is wrong with the choice.
std::vector<Row> ChooseRows(const Choice& choice);

// Leaves the shard's rows, and returns the names of the others.
std::set<std::string> KeepShard(Shard shard, std::vector<Row>& rows);

// `script` is what the file at the absolute path `file` holds.
Row RowForScript(const scripts::Script& script, const std::string& file);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_ROWS_H_
