// An exit handler that can be moved to the top of libc's list again and again,
// from any thread, without the list growing.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_LINUX_EXIT_WATCH_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_LINUX_EXIT_WATCH_H_

#include <atomic>

#include "layer/platform/exit/linux/exit_list.h"

namespace clguard::platform {

// Once registered, it must live until the process ends.
class ExitWatch {
 public:
  // Exit may call `began` more than once.
  constexpr ExitWatch(ExitList::RegisterFunction add,
                      ExitList::FinalizeFunction finalize, void (*began)())
      : add_(add), finalize_(finalize), began_(began) {}

  void Register();

  // Has `follower` follow it, unless that is null. Does nothing if another
  // thread is moving it, or if the C library cannot remove handlers.
  void MoveToTop(ExitList* follower);

  // Call in a newly forked child.
  void AfterFork();

 private:
  static void Handle(void* watch, int status);

  const ExitList::RegisterFunction add_;
  const ExitList::FinalizeFunction finalize_;
  void (*const began_)();

  std::atomic<bool> moving_ = false;  // Guards the rest.
  bool can_move_ = true;
  // Made-up modules: two for the watch, in turn, and one for its twins.
  char modules_[3] = {};
  int turn_ = 0;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_LINUX_EXIT_WATCH_H_
