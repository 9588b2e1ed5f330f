#include "layer/platform/os/mapped_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <tuple>

#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/linux/quiet_io.h"

namespace clguard::platform {

std::error_code MapNewFile(const std::string& path, std::size_t size,
                           void*& memory) {
  const QuietIo quiet;
  // Going past that limit raises SIGXFSZ.
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    return std::make_error_code(std::errc::file_too_large);
  }
  const ForkGuard guard;
  const int file =
      open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
  if (file < 0) return {errno, std::generic_category()};
  // The mapping keeps the lock after the descriptor is closed.
  flock(file, LOCK_EX | LOCK_NB);
  int error = 0;
  do {
    error = posix_fallocate(file, 0, static_cast<off_t>(size));
  } while (error == EINTR);
  if (error == 0) {
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) error = errno;
  }
  if (error == 0) {
    madvise(memory, size, MADV_RANDOM);  // Most pages are never touched.
  } else {
    unlink(path.c_str());
  }
  close(file);
  return {error, std::generic_category()};
}

bool IsMapped(const std::string& path) {
  const QuietIo quiet;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return false;
  }
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool locked =
      flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(file);
  return locked;
}

std::uint64_t FileIdentity(const std::string& path) {
  const QuietIo quiet;
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

void MoveAside(const std::string& path, const std::string& to) {
  const QuietIo quiet;
  std::ignore =
      to.empty() ? unlink(path.c_str()) : rename(path.c_str(), to.c_str());
}

void ReplaceWithZeros(void* memory, std::size_t size) {
  const int saved_errno = errno;
  std::ignore = mmap(memory, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  errno = saved_errno;
}

void InForkedChildren(void (*handler)()) {
  pthread_atfork(nullptr, nullptr, handler);
}

}  // namespace clguard::platform
