// `deadlock`: a wait depends on a user event that no other thread or callback
// can set. That may become so at any time, so a thread looks now and then.

#ifndef CLGUARD_LAYER_CHECKS_DEADLOCK_H_
#define CLGUARD_LAYER_CHECKS_DEADLOCK_H_

#include <list>

#include "layer/checks/call.h"
#include "layer/shutdown/gate.h"

namespace clguard::checks {

struct Node;

// At a query of the status of what a user event holds back.
void CheckHeldPoll(Call& call, cl_event event, Node& node);

struct Waiter {
  const shutdown::ThreadState* thread;
  const char* call;
  StackId stack;
  std::uint64_t ticket;
  bool is_named = false;
};

// Spans a call that waits.
class DeadlockWatch {
 public:
  // `is_held` is whether a user event holds back what it waits for.
  DeadlockWatch(Call& call, bool is_held);
  ~DeadlockWatch();
  DeadlockWatch(const DeadlockWatch&) = delete;
  DeadlockWatch& operator=(const DeadlockWatch&) = delete;

 private:
  std::optional<std::list<Waiter>::iterator> entry_;
};

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_DEADLOCK_H_
