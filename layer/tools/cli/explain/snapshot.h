// A journal as it was at one moment.

#ifndef CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_SNAPSHOT_H_
#define CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_SNAPSHOT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "layer/report/journal_format.h"

namespace clguard::tools::explain {

struct Snapshot {
  std::unique_ptr<const journal::File> file;
  bool is_live = false;
  bool is_copy = false;  // So its process may have gone on.
  // By the journal's clock: now if it is live, or when it ended if that is
  // known.
  std::optional<std::uint64_t> time;
};

// Throws std::runtime_error, which names the file and what is wrong with it.
Snapshot TakeSnapshot(const std::string& path);

// Outermost first.
inline std::span<const journal::OpenCall> OpenCalls(
    const journal::Thread& thread) {
  return std::span(thread.open)
      .first(std::min<std::size_t>(thread.depth, thread.open.size()));
}

// How long the call has lasted, in milliseconds, if that is known.
inline std::optional<std::uint64_t> AgeOf(const Snapshot& snapshot,
                                          const journal::Call& call) {
  if (!snapshot.time) return std::nullopt;
  return *snapshot.time - std::min(*snapshot.time, call.time);
}

// A journal may come from anybody. This keeps its texts from steering a
// terminal.
std::string Printable(std::string_view text);

}  // namespace clguard::tools::explain

#endif  // CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_SNAPSHOT_H_
