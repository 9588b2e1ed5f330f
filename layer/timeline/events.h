// Between events and their points. A user event gets one, a *gate*, only when
// something waits for it while it is unset.

#ifndef CLGUARD_LAYER_TIMELINE_EVENTS_H_
#define CLGUARD_LAYER_TIMELINE_EVENTS_H_

#include <vector>

#include "layer/timeline/queue.h"

namespace clguard::timeline {

// Whether the program has set the event, or has learnt how it ended.
inline bool IsSettled(const Record& event) {
  return event.Has(objects::kComplete) || event.Has(objects::kFailed);
}

inline bool IsUnsetUserEvent(const Record& event) {
  return event.type() == objects::Type::kUserEvent && !IsSettled(event);
}

// Something of the program's will wait for the event. Returns its point, unless
// it is settled or the layer does not know it.
Point Await(Record& event);

// The program has learnt this status of an event, which may be unknown, or has
// set it.
void NoteStatus(Record* event, cl_int status);

// The user events of GatesBefore or AwaitedGates.
std::vector<Hold> UserEventsOf(const std::vector<std::shared_ptr<Use>>& gates);

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_EVENTS_H_
