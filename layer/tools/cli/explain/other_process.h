// A process that need not be this one's child.

#ifndef CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_OTHER_PROCESS_H_
#define CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_OTHER_PROCESS_H_

#include <cstdint>
#include <optional>

#include "layer/tools/cli/explain/explanation.h"
#include "layer/tools/host/process.h"

namespace clguard::tools::explain {

// Windows learns nothing this way.
class OtherProcess {
 public:
  // It may be gone already.
  explicit OtherProcess(std::int64_t id);
  // Takes over a pidfd.
  OtherProcess(std::int64_t id, int file) : id_(id), file_(file) {}
  ~OtherProcess();
  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;

  // False if that is unknown.
  bool Runs() const;

  // Linux tells until its parent has asked, and from 6.15 on after that too.
  std::optional<Outcome> HowItEnded() const;

 private:
  [[maybe_unused]] std::int64_t id_;
  [[maybe_unused]] int file_ = -1;
};

// Whether a running process has closed every copy of this one's stderr.
bool HasClosedOurStderr(std::int64_t process);

// Nothing for an exit. A shell reports a command's signal as a status, which
// counts with `through_shell`.
std::optional<FatalSignal> SignalOf(const Outcome& outcome, bool through_shell);

}  // namespace clguard::tools::explain

#endif  // CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_OTHER_PROCESS_H_
