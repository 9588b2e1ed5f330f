// The layer's I/O happens inside the program's calls, and leaves no trace in
// them: no changed errno, no cancellation, no signal for a closed pipe or
// for the limit on a file's size.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_QUIET_IO_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_QUIET_IO_H_

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <ctime>

namespace clguard::platform {

class QuietIo {
 public:
  QuietIo() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    sigset_t both = Only(SIGPIPE);
    sigaddset(&both, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &both, &mask_);
    // Only one that was blocked already can be pending.
    sigemptyset(&pending_);
    if (sigismember(&mask_, SIGPIPE) || sigismember(&mask_, SIGXFSZ))
      sigpending(&pending_);
  }
  ~QuietIo() {
    const int raised = errno == EPIPE ? SIGPIPE : errno == EFBIG ? SIGXFSZ : 0;
    if (raised != 0 && !sigismember(&pending_, raised)) {
      const timespec now{};
      const sigset_t signal = Only(raised);
      sigtimedwait(&signal, nullptr, &now);
    }
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  static sigset_t Only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
  }

  int errno_ = errno;
  int cancel_state_ = 0;
  sigset_t mask_;
  sigset_t pending_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_QUIET_IO_H_
