// Unset user events hold work back for ever. The layer fails one only to end a
// wait that nothing else could, or on request: some drivers crash at that.

#ifndef CLGUARD_LAYER_SHUTDOWN_USER_EVENTS_H_
#define CLGUARD_LAYER_SHUTDOWN_USER_EVENTS_H_

#include <vector>

#include "layer/objects/lifetime.h"

namespace clguard::shutdown {

// Those that something waits for.
std::vector<objects::Hold> UnsetUserEvents();

void ReportUnset(const objects::Record& event, const char* call,
                 const char* action);
void FailUserEvent(objects::Record& event, const char* call);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_USER_EVENTS_H_
