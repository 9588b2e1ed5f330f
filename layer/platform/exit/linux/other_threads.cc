#include "layer/platform/exit/other_threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "layer/platform/exit/linux/driver_modules.h"
#include "layer/platform/os/linux/libc.h"
#include "layer/platform/os/process.h"

namespace clguard::platform {
namespace {

// All that SYS_read or SYS_getdents64 gives for a path. Not through libc, whose
// functions a preloaded library may have replaced: by the end of exit, that
// one's destructors have run.
std::string ReadAll(const std::string& path, long call) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  const long file =
      syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return "";
  const absl::Cleanup close_file = [file] { syscall(SYS_close, file); };
  std::string bytes;
  std::array<char, 4096> chunk;
  for (long size = 0;
       (size = syscall(call, file, chunk.data(), chunk.size())) > 0;) {
    bytes.append(chunk.data(), static_cast<std::size_t>(size));
  }
  return bytes;
}

std::string TaskFile(ThreadId thread, const char* name) {
  return ReadAll(absl::StrCat("/proc/self/task/", thread, "/", name), SYS_read);
}

// From "id (name) state ...", where the name may hold anything.
char StateOf(const std::string& stat) {
  const std::size_t state = stat.rfind(')') + 2;
  return state < stat.size() ? stat[state] : '?';
}

Address Hex(absl::string_view text) {
  Address value = 0;
  return absl::SimpleHexAtoi(text, &value) ? value : 0;
}

struct SystemCall {
  long number = 0;
  Address first_argument = 0;
  Address stack = 0;
};

// Nothing if the thread is not asleep in one.
std::optional<SystemCall> SystemCallOf(ThreadId thread) {
  // The number, six arguments, the stack pointer and the program counter.
  const std::vector<std::string> words =
      absl::StrSplit(TaskFile(thread, "syscall"), ' ');
  SystemCall call;
  if (words.size() != 9 || !absl::SimpleAtoi(words[0], &call.number)) return {};
  call.first_argument = Hex(words[1]);
  call.stack = Hex(words[7]);
  return call;
}

// From the top of a sleeping thread's stack, up to `most` bytes of it. They
// hold its return addresses, among much else.
std::optional<std::vector<Address>> StackOf(ThreadId thread, Address most) {
  const std::optional<SystemCall> call = SystemCallOf(thread);
  if (!call) return {};
  const std::string maps = TaskFile(thread, "maps");
  for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
    const std::pair<absl::string_view, absl::string_view> range =
        absl::StrSplit(line, absl::ByAnyChar("- "));
    const Address end = Hex(range.second);
    if (call->stack < Hex(range.first) || call->stack >= end) continue;
    constexpr std::size_t kAtATime = 4096 / sizeof(Address);
    std::vector<Address> words(std::min(end - call->stack, most) /
                               sizeof(Address));
    for (std::size_t i = 0; i < words.size(); i += kAtATime) {
      if (!ReadMemory(reinterpret_cast<Address*>(call->stack) + i, &words[i],
                      std::min(words.size() - i, kAtATime) * sizeof(Address))) {
        return {};
      }
    }
    return words;
  }
  return {};
}

// A joiner sleeps on the word that the kernel clears when a thread ends. That
// was the thread's id, and in newer glibc is another field of its descriptor.
// So this measures, in this thread's own, how far the id lies from that word.
Address DistanceToThreadId() {
  Address cleared = 0;
  std::array<pid_t, 256> descriptor{};
  auto* const self = reinterpret_cast<const pid_t*>(pthread_self());
  if (syscall(SYS_prctl, PR_GET_TID_ADDRESS, &cleared, 0L, 0L, 0L) != 0 ||
      !ReadMemory(self, descriptor.data(), sizeof descriptor)) {
    return 0;
  }
  const auto* const id = std::ranges::find(descriptor, CurrentThread());
  if (id == descriptor.end()) return 0;
  return reinterpret_cast<Address>(self + (id - descriptor.begin())) - cleared;
}

}  // namespace

std::vector<ThreadId> OtherThreads() {
  const std::string entries = ReadAll("/proc/self/task", SYS_getdents64);
  if (entries.empty()) return {0};
  const std::string own_name = absl::StrCat(" (", kOwnThreadName, ") ");
  std::vector<ThreadId> threads;
  for (std::size_t at = 0; at < entries.size();) {
    const auto* const entry = reinterpret_cast<const dirent64*>(&entries[at]);
    at += entry->d_reclen;
    ThreadId thread = 0;
    if (!absl::SimpleAtoi(entry->d_name, &thread) ||
        thread == CurrentThread()) {
      continue;
    }
    const std::string stat = TaskFile(thread, "stat");
    if (StateOf(stat) != 'Z' && stat.find(own_name) == stat.npos) {
      threads.push_back(thread);
    }
  }
  return threads;
}

bool IsAsleep(ThreadId thread) {
  const char state = StateOf(TaskFile(thread, "stat"));
  return state != 'R' && state != 'D';
}

bool MayRunProgram(ThreadId thread) {
  constexpr Address kDeepest = 1 << 20;
  const auto stack = StackOf(thread, kDeepest);
  return !stack || stack->size() * sizeof(Address) == kDeepest ||
         AnyInProgramCode(*stack);
}

bool IsJoining(ThreadId thread, ThreadId other) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  const std::optional<SystemCall> call = SystemCallOf(thread);
  if (!call || call->number != SYS_futex) return false;
  const Address id_address = call->first_argument + DistanceToThreadId();
  pid_t id = 0;
  return ReadMemory(reinterpret_cast<void*>(id_address), &id, sizeof id) &&
         id != 0 && id == other;
}

bool IsBlockedInExit(ThreadId thread) {
  // exit() is a few instructions, and takes its lock two frames further in.
  constexpr Address kSizeOfExit = 32;
  constexpr Address kFrames = 256;
  const auto call = SystemCallOf(thread);
  if (!call || call->number != SYS_futex) return false;
  const auto start = reinterpret_cast<Address>(LibcFunction("exit"));
  const auto stack = StackOf(thread, kFrames);
  return stack && std::ranges::any_of(*stack, [&](Address word) {
           return word > start && word <= start + kSizeOfExit;
         });
}

}  // namespace clguard::platform
