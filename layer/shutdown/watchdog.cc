#include "layer/shutdown/watchdog.h"

#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/os/process.h"
#include "layer/report/finding.h"
#include "layer/settings.h"
#include "layer/shutdown/steps.h"

namespace clguard::shutdown {

using platform::Clock;

Watchdog::Watchdog(int status)
    : decided_(std::make_shared<std::atomic<bool>>(false)) {
  const Duration limit =
      10 * std::clamp<Duration>(CurrentSettings().timeout,
                                std::chrono::seconds(1), kForever / 10);
  std::ignore = platform::StartThread([decided = decided_, limit, status] {
    const Clock::time_point start = Clock::now();
    platform::WaitUntil(start + limit, [&] { return decided->load(); });
    if (decided->exchange(true)) return;
    RecordStep("driver-destructors", report::Outcome::kTimedOut, start,
               "the driver hung");
    report::Report({.kind = report::FindingKind::kUnfinishedWork,
                    .call = "exit",
                    .what = "a driver hung while shutting down",
                    .action = "ended the process",
                    .blames_caller = false});
    platform::RunHeldHandlers(platform::HeldHandlers::kStreams);
    platform::EndProcess(Conclude(status));
  });
}

Watchdog::~Watchdog() {
  if (!decided_->exchange(true)) return;
  platform::WaitUntil(Clock::time_point::max(), [] { return false; });
}

}  // namespace clguard::shutdown
