// Reads memory that may not be there. Uses only the C library.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_SAFE_READER_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_SAFE_READER_H_

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace clguard::platform {

// Copies memory through the kernel, so that a bad address is an error and not
// a fault. process_vm_readv is one call and leaves Valgrind quiet; emulators
// and some containers lack it, and a pipe serves there. It is no cancellation
// point.
class SafeReader {
 public:
  ~SafeReader() {
    for (const int end : pipe_) {
      if (end >= 0) syscall(SYS_close, end);
    }
  }

  // At most a page at a time.
  bool Read(const void* from, void* to, size_t size) const {
    const auto wanted = static_cast<long>(size);
    if (pipe_[0] < 0) {
      const iovec local{to, size};
      const iovec remote{const_cast<void*>(from), size};
      const long copied =
          syscall(SYS_process_vm_readv, process_, &local, 1L, &remote, 1L, 0L);
      if (copied >= 0 || errno == EFAULT) return copied == wanted;
      if (pipe2(pipe_, O_CLOEXEC | O_NONBLOCK) != 0) return false;
    }
    return syscall(SYS_write, pipe_[1], from, size) > 0 &&
           syscall(SYS_read, pipe_[0], to, size) == wanted;
  }

 private:
  long process_ = syscall(SYS_gettid);  // The main thread may have ended.
  mutable int pipe_[2] = {-1, -1};
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_SAFE_READER_H_
