// `buffer-overrun`: a kernel wrote past the end of a buffer.
//
// What padding.h adds to a buffer is its *red zone*. A fill
// before the first launch arms that, and a *probe*, a read after a launch,
// looks at it. Both go in the program's queue, and the timeline knows of
// neither, so they hide no race.

#ifndef CLGUARD_LAYER_CHECKS_BUFFER_OVERRUN_H_
#define CLGUARD_LAYER_CHECKS_BUFFER_OVERRUN_H_

#include <memory>
#include <vector>

#include "layer/checks/access.h"
#include "layer/timeline/queue.h"

namespace clguard::checks {

struct Node;
struct Probe;
struct RedZone;
using Probes = std::vector<std::shared_ptr<Probe>>;

// Null if `size` is 0.
std::shared_ptr<RedZone> RedZoneOf(cl_mem buffer, cl_mem_flags flags,
                                   std::size_t start, std::size_t size);

// Its bytes may have been overwritten for another reason.
void Disarm(RedZone& zone) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

// Before a launch, after it, and then with no lock. The first also reports what
// the kernel's source foretells, which may be a crash and needs no red zone.
void ArmRedZones(Command& launch, const timeline::Queue& queue);
Probes PlanProbes(const Command& launch, const Node& node)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);
void SendProbes(const Probes& probes, cl_event launch);

// After a wait or a poll: reports on the launches that have ended.
enum class Waits : bool { kNo, kYes };
void CheckRedZones(Waits waits);
// Whether a launch is still to be judged.
bool AnyRedZoneIsDue();
// After a drain: reports on all of them.
void ConcludeRedZones(platform::Clock::time_point deadline);

// The checker.
void ReleaseMemObject(Call& call, cl_mem mem);
// Before the program lets go of a queue.
void ProbeBeforeRelease(const timeline::Queue& queue);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_BUFFER_OVERRUN_H_
