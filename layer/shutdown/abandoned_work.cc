#include "layer/shutdown/abandoned_work.h"

#include <algorithm>

#include "layer/objects/callbacks.h"
#include "layer/report/finding.h"
#include "layer/settings.h"

namespace clguard::shutdown {

void AbandonedWork::Survey() {
  const auto running = [](const auto& work, std::uint64_t number) {
    return work != nullptr && !work->IsDone(number) && !work->IsGated(number);
  };
  for (const auto& work : objects::AllQueues()) {
    if (running(work, work->last_result())) {
      results_.push_back({work, work->last_result()});
    }
  }
  for (const auto& callback : objects::AllCallbacks()) {
    callbacks_ |= running(callback->work, callback->number);
  }
}

void AbandonedWork::Report(const char* action) const {
  const bool results =
      std::any_of(results_.begin(), results_.end(), [](const Result& result) {
        return !result.work->IsAwaited(result.number);
      });
  if (!results && !callbacks_) return;
  report::Report(
      {.kind = report::FindingKind::kWorkAtExit,
       .call = "exit",
       .what = results ? "the program never waited for its last kernel or read"
                       : "an event callback had not run yet",
       .action = action,
       .blames_caller = false,
       .notice = CurrentSettings().mode == Mode::kProtect});
}

}  // namespace clguard::shutdown
