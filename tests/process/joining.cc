// IsJoining, on this C library and on one whose threads end as in the newest
// glibc: the kernel clears a word of state, and no longer the thread's id.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>

#include "layer/platform/exit/other_threads.h"

namespace clguard::platform {
namespace {

constexpr int kJoinable = 2;
// Like a field of the descriptor, it lies at the same place in each thread's.
constinit thread_local int join_state = kJoinable;

struct Sleeper {
  std::atomic<ThreadId> id = 0;
  std::atomic<int*> state = nullptr;
  std::thread thread;

  template <class Wait>
  explicit Sleeper(Wait wait)
      : thread([this, wait] {
          state = &join_state;
          id = CurrentThread();
          wait();
        }) {
    WaitUntil(Clock::time_point::max(), [&] { return id != 0; });
  }
};

void SleepOn(int* word) {
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET, kJoinable, nullptr, nullptr,
          FUTEX_BITSET_MATCH_ANY);
}

[[noreturn]] void Check(bool has_join_state) {
  if (has_join_state) syscall(SYS_set_tid_address, &join_state);
  int unrelated = kJoinable;
  Sleeper joined([&] { SleepOn(&unrelated); });
  const Sleeper joiner(
      [&] { has_join_state ? SleepOn(joined.state) : joined.thread.join(); });
  const bool holds =
      WaitUntil(Clock::now() + std::chrono::seconds(10),
                [&] { return IsJoining(joiner.id, joined.id); }) &&
      !IsJoining(joined.id, joiner.id) &&
      !IsJoining(joiner.id, CurrentThread());
  if (!holds) std::fputs("IsJoining is wrong\n", stderr);
  _exit(holds ? 0 : 1);
}

}  // namespace
}  // namespace clguard::platform

int main(int argc, char** argv) {
  clguard::platform::Check(std::string_view(argv[argc - 1]) == "join-state");
}
