#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "layer/platform/os/process.h"
#include "layer/tools/cli/explain/other_process.h"

namespace clguard::tools::explain {
namespace {

std::optional<int> StatusOfZombie(std::int64_t process) {
  // proc(5) counts from 1, and the first two end at the last parenthesis.
  constexpr std::size_t kExitCode = 52 - 3;
  std::string text;
  platform::ReadFile(absl::StrCat("/proc/", process, "/stat"), text);
  const std::vector<std::string> fields =
      absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
  int status = 0;
  if (fields.size() > kExitCode && fields[0] == "Z" &&
      absl::SimpleAtoi(fields[kExitCode], &status)) {
    return status;
  }
  return std::nullopt;
}

std::optional<int> StatusOfReaped(int process_file) {
  // From linux/pidfd.h, whose older versions lack them.
  constexpr std::uint64_t kInfoExit = 1 << 3;
  struct {
    std::uint64_t mask;
    std::uint64_t cgroup;
    std::array<std::uint32_t, 11> ids;
    std::int32_t exit_code;
  } info{kInfoExit, 0, {}, 0};
  if (ioctl(process_file, _IOWR(0xFF, 11, info), &info) == 0 &&
      (info.mask & kInfoExit) != 0) {
    return info.exit_code;
  }
  return std::nullopt;
}

}  // namespace

OtherProcess::OtherProcess(std::int64_t id)
    : id_(id), file_(static_cast<int>(syscall(SYS_pidfd_open, id, 0))) {}

OtherProcess::~OtherProcess() {
  if (file_ >= 0) close(file_);
}

bool OtherProcess::Runs() const {
  pollfd end{file_, POLLIN, 0};
  return file_ >= 0 && poll(&end, 1, 0) == 0;
}

std::optional<Outcome> OtherProcess::HowItEnded() const {
  std::optional<int> status = StatusOfZombie(id_);
  if (!status) status = StatusOfReaped(file_);
  if (!status) return std::nullopt;
  const bool signaled = WIFSIGNALED(*status);
  Outcome outcome;
  outcome.kind = signaled ? Outcome::Kind::kSignaled : Outcome::Kind::kExited;
  outcome.code = signaled ? WTERMSIG(*status) : WEXITSTATUS(*status);
  return outcome;
}

bool HasClosedOurStderr(std::int64_t process) {
  namespace fs = std::filesystem;
  struct stat ours {};
  if (fstat(STDERR_FILENO, &ours) != 0) return false;
  const auto is_ours = [&](const fs::path& file) {
    struct stat theirs {};
    return stat(file.c_str(), &theirs) == 0 && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
  };
  const fs::path folder = absl::StrCat("/proc/", process, "/fd");
  if (is_ours(folder / "2")) return false;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (is_ours(*file)) return false;
  }
  // One that is ending loses its memory before its files.
  return !error && fs::is_symlink(folder / "../exe", error) &&
         !fs::read_symlink(folder / "../exe", error).empty();
}

std::optional<FatalSignal> SignalOf(const Outcome& outcome,
                                    bool through_shell) {
  constexpr int kShellsBase = 128;
  int signal = outcome.code;
  if (outcome.kind != Outcome::Kind::kSignaled) {
    signal -= kShellsBase;
    if (!through_shell || signal <= 0 || signal > SIGSYS) return std::nullopt;
  }
  using enum FatalSignal::Kind;
  for (const int fault :
       {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}) {
    if (signal == fault) return FatalSignal{kFault, SignalName(signal)};
  }
  return FatalSignal{signal == SIGKILL ? kKill : kInterrupt,
                     SignalName(signal)};
}

}  // namespace clguard::tools::explain
