// Says in plain words what a journal shows.

#ifndef CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_EXPLANATION_H_
#define CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_EXPLANATION_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "layer/tools/cli/explain/snapshot.h"

namespace clguard::tools::explain {

// What ended a process.
struct FatalSignal {
  enum class Kind : std::uint8_t { kFault, kKill, kInterrupt };
  Kind kind;
  std::string name;
};

struct Request {
  std::optional<FatalSignal> signal;
  std::size_t calls = 10;             // How many to show of each thread.
  std::vector<std::string> binaries;  // As Places takes them.
};

// Lines, with no newlines.
struct Explanation {
  std::vector<std::string> verdict;
  std::vector<std::string> evidence;
};

Explanation Explain(const Snapshot& snapshot, const Request& request);

}  // namespace clguard::tools::explain

#endif  // CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_EXPLANATION_H_
