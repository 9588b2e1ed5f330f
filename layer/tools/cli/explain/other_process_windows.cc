#include "layer/tools/cli/explain/other_process.h"

namespace clguard::tools::explain {

OtherProcess::OtherProcess(std::int64_t id) : id_(id) {}

OtherProcess::~OtherProcess() = default;

bool OtherProcess::Runs() const { return false; }

std::optional<Outcome> OtherProcess::HowItEnded() const { return std::nullopt; }

bool HasClosedOurStderr(std::int64_t /*process*/) { return false; }

std::optional<FatalSignal> SignalOf(const Outcome& outcome,
                                    bool /*through_shell*/) {
  constexpr std::uint32_t kControlC = 0xC000013A;
  if (outcome.kind != Outcome::Kind::kSignaled) return std::nullopt;
  return FatalSignal{static_cast<std::uint32_t>(outcome.code) == kControlC
                         ? FatalSignal::Kind::kInterrupt
                         : FatalSignal::Kind::kFault,
                     SignalName(outcome.code)};
}

}  // namespace clguard::tools::explain
