#include "layer/platform/exit/linux/exit_watch.h"

#include <utility>

#include "layer/platform/os/linux/fork_guard.h"

namespace clguard::platform {
namespace {

// Set while this thread removes the watch, which glibc does by running it.
constinit thread_local bool removing_watch = false;

}  // namespace

void ExitWatch::Register() {
  const ForkGuard guard;
  add_(Handle, this, &modules_[turn_]);
}

void ExitWatch::Handle(void* watch, int /*status*/) {
  auto& self = *static_cast<ExitWatch*>(watch);
  if (!std::exchange(removing_watch, false)) return self.began_();
  // The slot is free by now, and is used again if it was the top one. This
  // cannot wait until __cxa_finalize has returned: glibc has let go of its
  // lock, so exit() on another thread may free the block that it stands in, and
  // only a registration makes it start again from the head.
  self.turn_ = 1 - self.turn_;
  self.Register();
}

void ExitWatch::MoveToTop(ExitList* follower) {
  const ForkGuard guard;
  if (moving_.exchange(true)) return;
  if (can_move_) {
    removing_watch = true;
    finalize_(&modules_[turn_]);
    can_move_ = !std::exchange(removing_watch, false);
  }
  if (can_move_ && follower != nullptr) {
    follower->Follow(&modules_[turn_]);
    // In a block's last slot it cannot be followed, so it gets a twin, which
    // stays there.
    if (!follower->FollowedIsNewest()) {
      add_(Handle, this, &modules_[2]);
      follower->Follow(&modules_[2]);
    }
  }
  moving_ = false;
}

void ExitWatch::AfterFork() {
  if (moving_.exchange(false)) can_move_ = false;
}

}  // namespace clguard::platform
