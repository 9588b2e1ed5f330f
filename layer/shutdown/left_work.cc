#include "layer/shutdown/left_work.h"

#include "absl/strings/str_format.h"
#include "layer/report/finding.h"
#include "layer/settings.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

using timeline::Point;
using timeline::Queue;
using Trigger = timeline::PendingCallback::Trigger;

bool MayBeRunning(const Queue& queue) {
  return queue.HasRunnable() &&
         (queue.flushed() > queue.ended() ||
          (queue.driver().starts != objects::Traits::Starts::kAtFlush &&
           HasWorkThatMatters(queue)));
}

bool MayRun(Point command) {
  return !timeline::HasEnded(command) && !timeline::IsHeldBack(command);
}

void Tell(Point command, std::string_view what, report::StackId enqueued) {
  report::Report({.kind = report::FindingKind::kWorkAtExit,
                  .call = "exit",
                  .what = what,
                  .action = timeline::HasEnded(command) && objects::MayAct()
                                ? "waited for it to finish"
                                : "left it to the driver",
                  .made = enqueued,
                  .made_means = report::Origin::kEnqueued,
                  .blames_caller = false,
                  .notice = CurrentSettings().mode == Mode::kProtect});
}

}  // namespace

std::uint64_t UnfinishedCommands() {
  std::uint64_t count = 0;
  for (const Queue* queue : timeline::AllQueues()) {
    const std::uint64_t ended = queue->ended();
    count += queue->submitted() - ended;
  }
  return count;
}

bool HasWorkThatMatters(const Queue& queue) {
  return queue.ended() < std::max(queue.last_result(), queue.last_with_use());
}

bool DriverMayBeRunning(platform::Clock::time_point deadline) {
  const auto is_build = [](const auto& callback) {
    return callback->trigger == Trigger::kBuild;
  };
  return timeline::AnyQueue(MayBeRunning) ||
         std::ranges::any_of(timeline::AllCallbacks(), is_build) ||
         !platform::WaitUntil(
             deadline, [] { return !OthersInside() && !LayerIsInDriver(); });
}

void AbandonedWork::Survey() {
  for (const Queue* queue : timeline::AllQueues()) {
    const Point last = queue->At(queue->last_result());
    if (MayRun(last)) results_.push_back(last);
  }
  for (const auto& callback : timeline::AllCallbacks()) {
    if (callback->trigger == Trigger::kEvent && !callback->IsOptional() &&
        MayRun(callback->command())) {
      callback_ = callback->command();
    }
  }
}

void AbandonedWork::Report() const {
  bool named = false;
  Point unnamed;
  for (const Point last : results_) {
    const Queue& queue = *timeline::QueueOf(last);
    if (last.number() <=
        std::max(queue.last_awaited(), queue.last_called_back()))
      continue;
    Queue::Site site;
    {
      const platform::Guard guard(platform::locks::sites);
      site = queue.last_site;
    }
    if (site.command != last) {
      if (timeline::HasEnded(unnamed)) unnamed = last;
      continue;
    }
    named = true;
    Tell(last,
         absl::StrFormat(
             "the program never waited for %s%s", site.call,
             site.kernel.empty() ? "" : " of \"" + site.kernel + '"'),
         site.stack);
  }
  if (unnamed) {
    Tell(unnamed, "the program never waited for its last kernel or read",
         report::kNoStack);
  } else if (callback_ && !named &&
             callback_.number() >
                 timeline::QueueOf(callback_)->last_awaited()) {
    Tell(callback_, "an event callback had not run yet", report::kNoStack);
  }
}

}  // namespace clguard::shutdown
