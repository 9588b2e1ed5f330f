#include "layer/platform/os/process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "absl/strings/str_cat.h"
#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/linux/quiet_io.h"
#include "layer/platform/os/linux/safe_reader.h"
#include "layer/platform/os/modules.h"
#include "layer/platform/os/threads.h"

namespace clguard::platform {
namespace {

std::error_code LastError() { return {errno, std::generic_category()}; }

constinit std::atomic<bool> hurried = false;

bool HasRoom(int file) {
  static constinit std::atomic<int> milliseconds = 100;
  pollfd request{file, POLLOUT, 0};
  if (poll(&request, 1, milliseconds) != 0) return true;
  milliseconds = 0;
  return false;
}

std::error_code WriteAll(int file, std::string_view text) {
  while (!text.empty()) {
    std::size_t size = text.size();
    if (hurried) {
      if (!HasRoom(file)) return std::make_error_code(std::errc::timed_out);
      size =
          std::min<std::size_t>(size, PIPE_BUF);  // That much is sure to fit.
    }
    const ssize_t written = write(file, text.data(), size);
    if (written < 0 && errno != EINTR) return LastError();
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return {};
}

// Opening a FIFO would wait for its other end, which may never come.
int OpenAtOnce(const std::string& path, int flags) {
  const int file =
      open(path.c_str(), flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
  if (file >= 0) fcntl(file, F_SETFL, flags);
  return file;
}

std::error_code WriteFile(const std::string& path, std::string_view text,
                          int flags) {
  const QuietIo quiet;
  struct stat target {};
  if (stat(path.c_str(), &target) == 0) {
    // Opened anew it would have a position of its own, and the program's next
    // output would go over this text.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      struct stat own {};
      if (fstat(stream, &own) == 0 && own.st_dev == target.st_dev &&
          own.st_ino == target.st_ino) {
        return WriteAll(stream, text);
      }
    }
  }
  const int file = OpenAtOnce(path, flags | O_WRONLY);
  if (file < 0) return LastError();
  const std::error_code error = WriteAll(file, text);
  // A FIFO's reader stops at the first close, so one descriptor stays open.
  static constinit std::atomic<ino_t> kept_open = 0;
  if (S_ISFIFO(target.st_mode) && (flags & O_CREAT) != 0 &&
      kept_open.exchange(target.st_ino) != target.st_ino) {
    return error;
  }
  return close(file) != 0 && !error ? LastError() : error;
}

// The regular file that `path` names, or will, after any links. Nothing for
// anything else, or for a link in /proc, which names a file that is open.
std::optional<std::string> ReplaceableFile(std::string path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode)) {
      return path;
    }
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    struct statfs system {};
    std::array<char, PATH_MAX> next{};
    if (readlink(path.c_str(), next.data(), next.size() - 1) < 0 ||
        (statfs((folder + ".").c_str(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC)) {
      break;
    }
    path = (next[0] == '/' ? "" : folder) + next.data();
  }
  return std::nullopt;
}

}  // namespace

const char kListSeparator = ':';

std::int64_t ProcessId() { return getpid(); }

std::int64_t ParentId() { return getppid(); }

std::string ProgramFile() {
  return ModuleAt(getauxval(AT_PHDR)).value_or(Module()).path;
}

std::uint64_t Milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1000 +
         static_cast<std::uint32_t>(now.tv_nsec) / 1'000'000;
}

std::vector<std::pair<std::string, std::string>> Environment() {
  std::vector<std::pair<std::string, std::string>> variables;
  if (getauxval(AT_SECURE) != 0 || environ == nullptr) return variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const std::size_t equals = text.find('='); equals != text.npos) {
      variables.emplace_back(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

std::optional<std::string> GetVariable(const std::string& name) {
  const char* value = secure_getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  return value;
}

void SetVariable(const std::string& name,
                 const std::optional<std::string>& value) {
  const ForkGuard guard;
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

std::string AbsolutePath(const std::string& path) {
  if (path.starts_with('/')) return path;
  std::string folder(PATH_MAX, '\0');
  if (!getcwd(folder.data(), folder.size())) return path;
  return absl::StrCat(folder.c_str(), "/", path);
}

std::string PathForLoader(const std::string& path) { return path; }

void WriteToStderr(std::string_view text) {
  const QuietIo quiet;
  WriteAll(STDERR_FILENO, text);
}

void StopWaitingForReaders() { hurried = true; }

std::error_code AppendToFile(const std::string& path, std::string_view text,
                             IfMissing if_missing) {
  return WriteFile(path, text,
                   O_APPEND | (if_missing == IfMissing::kCreate ? O_CREAT : 0));
}

bool IsStream(const std::string& path) {
  const QuietIo quiet;
  struct stat status {};
  return !ReplaceableFile(path) && stat(path.c_str(), &status) == 0 &&
         !S_ISDIR(status.st_mode);
}

std::error_code WriteWholeFile(const std::string& path, std::string_view text) {
  const QuietIo quiet;
  const std::optional<std::string> file = ReplaceableFile(path);
  if (!file) return WriteFile(path, text, O_APPEND);
  const std::string& target = *file;
  const std::string draft = absl::StrCat(target, ".", CurrentThread(), ".tmp");
  std::error_code error =
      WriteFile(draft, text, O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (!error && rename(draft.c_str(), target.c_str()) != 0) error = LastError();
  if (error) unlink(draft.c_str());
  return error;
}

std::error_code ReadFile(const std::string& path, std::string& text,
                         std::size_t limit) {
  std::string chunk(4096, '\0');  // The caller's stack may be small.
  const QuietIo quiet;
  const int file = OpenAtOnce(path, O_RDONLY);
  if (file < 0) return LastError();
  ssize_t count = 0;
  while (text.size() <= limit && (count = TEMP_FAILURE_RETRY(read(
                                      file, chunk.data(), chunk.size()))) > 0) {
    text.append(chunk.data(), static_cast<std::size_t>(count));
  }
  const std::error_code error = count < 0 ? LastError() : std::error_code();
  close(file);
  return text.size() > limit ? std::make_error_code(std::errc::file_too_large)
                             : error;
}

bool ReadMemory(const void* from, void* to, std::size_t size) {
  const int saved_errno = errno;
  const bool read = SafeReader().Read(from, to, size);
  errno = saved_errno;
  return read;
}

bool IsReadable(const void* address) {
  // Has the kernel compare the word, and then wake and move nobody.
  const int saved_errno = errno;
  std::uint32_t nobody_waits = 0;
  const bool readable =
      syscall(SYS_futex, reinterpret_cast<std::uintptr_t>(address) / 4 * 4,
              FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, &nobody_waits, 0L) == 0 ||
      errno == EAGAIN;
  errno = saved_errno;
  return readable;
}

void EndProcess(int status) {
#if defined(__GLIBC__)
  // This is exit's own flush. fflush would wait for a stream that a stuck
  // thread has locked, such as stdin under a reader.
  fcloseall();
#else
  fflush(nullptr);
#endif
  _exit(status);
}

}  // namespace clguard::platform
