// Keeps another thread's fork() out of a stretch in which the layer holds a
// lock that glibc leaves taken in a child: that of the list of modules, which
// an unwinder may take too, of the exit handlers, or of the environment.
//
// Neither side waits for ever, because a fork handler of the program's may be
// waiting for the very thread that waits here.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_FORK_GUARD_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_FORK_GUARD_H_

namespace clguard::platform {

// Guards nest, and any number of threads may have one.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

// For work that a later call can make up for. Waits a moment for a fork on
// another thread, and returns whether that is still going on.
bool ForkIsInTheWay();

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_FORK_GUARD_H_
