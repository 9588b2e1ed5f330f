// Carries out the plan: drain, outlive, free, the held-back handlers, absorb.

#ifndef CLGUARD_LAYER_SHUTDOWN_SEQUENCE_H_
#define CLGUARD_LAYER_SHUTDOWN_SEQUENCE_H_

#include <atomic>

namespace clguard::shutdown {

// What the run has shown that bears on the plan.
struct History {
  std::atomic<bool> loader_gone = false;
  // A kernel's first launch has not been waited for, so a driver may be
  // loading libraries and registering exit handlers on a thread of its own.
  std::atomic<bool> first_launch_pending = false;
  // Exit has waited for work in vain.
  std::atomic<bool> budget_spent = false;
};
inline constinit History history;

// See platform::ExitEvents.
void OnExitBegan(bool first);
void OnDriverGoing();
int OnProgramEnded(int status);

// Whether anyone wants to know which objects are left at the end.
bool TakesStock();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_SEQUENCE_H_
