#include "layer/shutdown/user_events.h"

#include "layer/objects/drivers.h"
#include "layer/objects/queue_work.h"
#include "layer/objects/table.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {

using objects::Hold;
using objects::Record;
using platform::Clock;

struct GatedWait::Watch {
  enum class Stage : std::uint8_t { kWaiting, kFailing, kOver };

  // Only the thread that moves the stage on from kWaiting may touch these.
  std::vector<Hold> gates;
  std::atomic<Stage> stage = Stage::kWaiting;

  bool Leave(Stage to) {
    Stage waiting = Stage::kWaiting;
    return stage.compare_exchange_strong(waiting, to);
  }
};

void GatedWait::Begin(const char* call, std::vector<Hold> gates) {
  if (objects::options.observing()) return;
  report::Attempt([&] {
    watch_ = std::make_shared<Watch>();
    watch_->gates = std::move(gates);
    ThisThread().gated = true;
    if (CurrentPhase() != Phase::kOutliving) return;

    // With no budget, another thread would have no chance to set the event.
    const Duration budget = CurrentSettings().timeout;
    const Clock::time_point deadline =
        Clock::now() + (budget > Duration() ? budget : Settings().timeout);
    std::ignore = platform::StartThread([watch = watch_, call, deadline] {
      platform::WaitUntil(deadline,
                          [&] { return watch->stage == Watch::Stage::kOver; });
      if (!watch->Leave(Watch::Stage::kFailing)) return;
      for (const Hold& gate : watch->gates) FailUserEvent(*gate, call);
      watch->gates.clear();
      watch->stage = Watch::Stage::kOver;
    });
  });
}

void GatedWait::End() {
  ThisThread().gated = false;
  if (watch_->Leave(Watch::Stage::kOver)) watch_->gates.clear();
  platform::WaitUntil(Clock::now() + std::chrono::seconds(1),
                      [&] { return watch_->stage == Watch::Stage::kOver; });
}

std::vector<Hold> UnsetUserEvents() {
  std::vector<Hold> events;
  if (objects::CreatedCount(objects::Type::kUserEvent) == 0) return events;
  objects::ForEachRecord([&](Record& record) {
    if (record.Load().life == objects::Life::kHeld &&
        objects::IsUnsetUserEvent(record) && record.Has(objects::kAwaited)) {
      if (Hold event{&record}) events.push_back(std::move(event));
    }
  });
  return events;
}

void ReportUnset(const Record& event, const char* call, const char* action) {
  report::Report({.kind = report::FindingKind::kUnsetUserEvent,
                  .call = call,
                  .object = Info(event.type()).name,
                  .handle = HandleOf(event),
                  .what = "was never set, and work is waiting for it",
                  .action = action,
                  .made = event.made(),
                  .released = event.released(),
                  .blames_caller = false});
}

void FailUserEvent(Record& event, const char* call) {
  if (!objects::IsUnsetUserEvent(event)) return;
  ReportUnset(event, call, "failed it, which cancels that work");
  // Completing it instead would run the work against memory that may be gone.
  objects::next.clSetUserEventStatus(objects::HandleOf<cl_event>(event),
                                     CL_INVALID_OPERATION);
  objects::Settle(event);
}

}  // namespace clguard::shutdown
