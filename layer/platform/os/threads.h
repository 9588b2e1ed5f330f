// Threads, as far as the layer needs them.

#ifndef CLGUARD_LAYER_PLATFORM_OS_THREADS_H_
#define CLGUARD_LAYER_PLATFORM_OS_THREADS_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <utility>

// For a thread-local on the call path. glibc keeps a reserve of static
// TLS for libraries loaded late, which saves a function call per access.
#if defined(__GLIBC__)
#define CLGUARD_FAST_TLS __attribute__((tls_model("initial-exec")))
#else
#define CLGUARD_FAST_TLS
#endif

namespace clguard::platform {

using Clock = std::chrono::steady_clock;
using ThreadId = std::int64_t;

ThreadId CurrentThread();
bool IsMainThread();
// This thread's stack: its lowest address and its size. Empty if unknown.
std::pair<std::uintptr_t, std::size_t> OwnStack();

#if defined(_WIN32)
// Whether the OS has killed the other threads, with whatever locks they held,
// and is detaching the libraries. From then on the layer must take no lock,
// allocate nothing, touch no thread_local and call no driver.
bool IsDetaching();
// Whether this thread is in a library's constructor or destructor. No thread
// can start or end meanwhile, so it must wait for none.
bool BlocksThreads();
inline bool HoldsLoaderLock() { return BlocksThreads(); }
// A thread pool's are seen as its threads.
constexpr bool HasTimers() { return false; }
#else
constexpr bool IsDetaching() { return false; }
constexpr bool BlocksThreads() { return false; }
// Whether this thread is in the middle of loading or unloading a library.
bool HoldsLoaderLock();
// Whether a timer could start a thread.
bool HasTimers();
#endif

// What debuggers show for the threads that these start.
inline constexpr const char* kOwnThreadName = "clguard-helper";

// Runs `work` on a detached thread that takes none of the program's signals.
[[nodiscard]] bool StartThread(std::function<void()> work);

// Runs `work` on such a thread and waits until that has ended. Returns false if
// it could not start, or is left running because `give_up` said so.
bool RunUntil(const std::function<bool()>& give_up, std::function<void()> work);

// Calls `handler(value)` when this thread ends, unless the process ends first.
// There is one handler per process and one value per thread.
void AtThreadEnd(void (*handler)(void*), void* value);

// Acts as a full memory fence on every other thread, so that their own fast
// paths need only stop the compiler from reordering.
void FenceOtherThreads();

// Not a cancellation point, and keeps errno.
void Sleep(std::chrono::microseconds time);

// Polls until `done()`, and returns false if the deadline came first.
template <class Predicate>
bool WaitUntil(Clock::time_point deadline, Predicate done) {
  constexpr std::chrono::microseconds kLongest(1000);
  for (std::chrono::microseconds pause(20); !done();
       pause = std::min(pause * 2, kLongest)) {
    if (Clock::now() >= deadline) return false;
    Sleep(pause);
  }
  return true;
}

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_THREADS_H_
