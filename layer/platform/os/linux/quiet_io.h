// The layer's I/O happens inside the program's calls, and leaves no trace in
// them: no changed errno, no cancellation, no signal for a closed pipe.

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
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &mask_);
  }
  ~QuietIo() {
    if (errno == EPIPE && !sigismember(&mask_, SIGPIPE)) {
      const timespec now{};
      sigtimedwait(&pipe_, nullptr, &now);
    }
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = 0;
  sigset_t pipe_;
  sigset_t mask_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_QUIET_IO_H_
