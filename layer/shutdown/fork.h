// A forked child has the drivers' state, but none of their threads.

#ifndef CLGUARD_LAYER_SHUTDOWN_FORK_H_
#define CLGUARD_LAYER_SHUTDOWN_FORK_H_

namespace clguard::shutdown {

// In a new child.
void OnForked();

struct ForkFacts {
  bool forked;
  bool inherited_objects;
  // No thread of a driver's was lost in the fork, and the child has used one.
  bool driver_survived;
};
// Takes no lock.
ForkFacts ForkSituation();

// Whether a driver's threads stayed behind in the parent.
bool LostDriverThreads();

// False once a lock's holder may never go on. Nothing may then take one.
bool RecordsAreSound();
void DistrustRecords();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_FORK_H_
