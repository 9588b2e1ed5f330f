#include "layer/platform/os/threads.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <memory>
#include <optional>

#include "layer/platform/os/linux/libc.h"
#include "layer/platform/os/process.h"

namespace clguard::platform {
namespace {

std::optional<pthread_t> Start(std::function<void()> work) {
  using Work = std::function<void()>;
  auto owned = std::make_unique<Work>(std::move(work));

  // Faults stay deliverable: a JVM handles them in callbacks that run here.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&blocked, fault);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  const auto run = [](void* argument) -> void* {
    pthread_setname_np(pthread_self(), kOwnThreadName);
    (*std::unique_ptr<Work>(static_cast<Work*>(argument)))();
    return nullptr;
  };
  Work* const argument = owned.release();
  const bool started = pthread_create(&thread, nullptr, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started) return thread;
  owned.reset(argument);
  return std::nullopt;
}

}  // namespace

ThreadId CurrentThread() { return syscall(SYS_gettid); }

std::pair<std::uintptr_t, std::size_t> OwnStack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<std::uintptr_t>(lowest), size};
}

bool IsMainThread() {
  // Another can become it, in a forked child, but it never ceases to be.
  static constinit thread_local bool is_main = false;
  return is_main || (is_main = CurrentThread() == getpid());
}

bool HasTimers() {
  std::string timers;
  return !ReadFile("/proc/self/timers", timers) && !timers.empty();
}

bool HoldsLoaderLock() {
  return FindFrame(LibcFunction("dlopen")) || InsideUnload();
}

bool StartThread(std::function<void()> work) {
  const std::optional<pthread_t> thread = Start(std::move(work));
  if (thread) pthread_detach(*thread);
  return thread.has_value();
}

bool RunUntil(const std::function<bool()>& give_up,
              std::function<void()> work) {
  const std::optional<pthread_t> thread = Start(std::move(work));
  if (!thread) return false;
  bool ended = false;
  WaitUntil(Clock::time_point::max(), [&] {
    ended = pthread_tryjoin_np(*thread, nullptr) == 0;
    return ended || give_up();
  });
  if (!ended) pthread_detach(*thread);
  return ended;
}

void AtThreadEnd(void (*handler)(void*), void* value) {
  // Unlike a thread_local's destructor, a key needs no loader lock.
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit std::atomic<void (*)(void*)> destructor = nullptr;
  static constinit pthread_key_t key{};
  static constinit bool have_key = false;
  destructor = handler;
  // Unlike a local static's guard, this starts again in a forked child.
  pthread_once(&once,
               [] { have_key = pthread_key_create(&key, destructor) == 0; });
  if (have_key) pthread_setspecific(key, value);
}

void FenceOtherThreads() {
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) ||
      syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0)) {
    // No processor keeps a store to itself for this long.
    Sleep(std::chrono::milliseconds(1));
  }
}

void Sleep(std::chrono::microseconds time) {
  const int saved_errno = errno;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const timespec request{.tv_sec = time.count() / 1'000'000,
                         .tv_nsec = time.count() % 1'000'000 * 1000};
  nanosleep(&request, nullptr);
  pthread_setcancelstate(cancel_state, nullptr);
  errno = saved_errno;
}

}  // namespace clguard::platform
