// Has each guarded process of `clguard run` keep a journal, and explains on
// stderr those that crash, are killed or hang. It never fails the run.

#ifndef CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_WATCH_H_
#define CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_WATCH_H_

#include <cstdint>
#include <memory>

#include "layer/settings.h"
#include "layer/tools/host/process.h"

namespace clguard::tools::explain {

class Watch {
 public:
  // Adds to the command's environment, unless CLGUARD_JOURNAL is off. Throws
  // std::runtime_error only if it cannot do what `hang_after` asks.
  Watch(Period hang_after, Command& command);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // For Become: `other`, with this watch's work added.
  Watcher Beside(Watcher other);

  // For RunAttached, before and after it.
  void Begin();
  void Conclude(const Outcome& outcome);

 private:
  class State;
  std::shared_ptr<State> state_;  // Null if there are no journals.
};

}  // namespace clguard::tools::explain

#endif  // CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_WATCH_H_
