#include "layer/shutdown/user_events.h"

#include "layer/report/finding.h"
#include "layer/timeline/events.h"

namespace clguard::shutdown {

using objects::Hold;
using objects::Record;

std::vector<Hold> UnsetUserEvents() {
  return timeline::UserEventsOf(timeline::AwaitedGates());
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
  if (!timeline::IsUnsetUserEvent(event)) return;
  ReportUnset(event, call, "failed it, which cancels that work");
  // Completing it instead would run the work against memory that may be gone.
  event.Mark(objects::kFailed);
  objects::own.clSetUserEventStatus(objects::HandleOf<cl_event>(event),
                                    CL_INVALID_OPERATION);
  timeline::NoteStatus(&event, CL_INVALID_OPERATION);
}

}  // namespace clguard::shutdown
