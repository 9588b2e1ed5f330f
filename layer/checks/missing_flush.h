// `missing-flush`: a wait, or a loop of polls, depends on a queue that nobody
// flushed. Such a queue gets a moment in which it seems to stand still, as it
// would on a driver that needs the flush. Then the layer flushes it.

#ifndef CLGUARD_LAYER_CHECKS_MISSING_FLUSH_H_
#define CLGUARD_LAYER_CHECKS_MISSING_FLUSH_H_

#include "layer/checks/schedule.h"
#include "layer/timeline/queue.h"

namespace clguard::checks {

// The call that is about to be made flushes the queue, if only implicitly.
void NoteFlushing(const timeline::Queue& queue);

// Before a call that waits for what the clock has.
void CheckFlushes(Call& call, const Clock& clock);

// Before a query of the event's status, which makes that many in a row. Returns
// whether it is to seem queued.
bool CheckPoll(Call& call, const Node& node, std::uint32_t polls);

// The checker of calls in which a driver may start its threads.
void WatchNewThreads(Call& call);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_MISSING_FLUSH_H_
