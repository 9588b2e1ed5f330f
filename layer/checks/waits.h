// The checkers of calls that flush, wait or poll.

#ifndef CLGUARD_LAYER_CHECKS_WAITS_H_
#define CLGUARD_LAYER_CHECKS_WAITS_H_

#include "layer/checks/call.h"

namespace clguard::checks {

void Flush(Call& call);
void Finish(Call& call);
void ReleaseQueue(Call& call);
void WaitForEvents(Call& call);
void GetEventInfo(Call& call, cl_event event, cl_event_info name,
                  std::size_t size, void* value, std::size_t* size_out);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_WAITS_H_
