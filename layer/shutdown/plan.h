// What exit will do, decided in one place. docs/how-it-works.md shows the same
// table.

#ifndef CLGUARD_LAYER_SHUTDOWN_PLAN_H_
#define CLGUARD_LAYER_SHUTDOWN_PLAN_H_

#include "layer/platform/exit/exit_hooks.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {

// Facts are added as exit goes on, and the plan is then chosen again.
struct Situation {
  bool observing = false;
  // A lock's holder is gone or interrupted, or memory ran out.
  bool records_unsound = false;
  bool forked = false;
  bool inherited_objects = false;
  // No thread of a driver's was lost in the fork, and the child has used one.
  bool driver_survived_fork = false;
  bool inside_call = false;
  bool inside_loader = false;
  bool loader_gone = false;
  bool told_to_abandon = false;
  bool dead_memory = false;
  bool compiler_may_be_gone = false;
  bool budget_spent = false;
  // The drain's thread is still inside a driver that allows only one.
  bool synchronous_driver_busy = false;
  bool no_hooks = false;
  bool unflushed_work = false;
  bool stalled_transfer = false;
  bool unflushed_trifles = false;  // Such as an unmap or a marker.
  bool told_to_leave_objects = false;
  bool driver_may_be_running = false;
};

struct Plan {
  const char* reason;  // Why it is not the whole sequence, or null.
  bool abandons_work;  // Which is a finding.
  bool drains;         // Step 1.
  Phase late_calls;    // Step 2.
  bool waits_again;    // Step 3, for late work,
  bool frees;          // and then this.
  platform::HeldHandlers handlers;  // Step 4.
};

Plan ChoosePlan(const Situation& situation);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_PLAN_H_
