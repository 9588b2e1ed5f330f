// Every call and callback passes this gate, which lets the shutdown sequence
// see who is inside a driver, hold threads back, and turn calls away.

#ifndef CLGUARD_LAYER_SHUTDOWN_GATE_H_
#define CLGUARD_LAYER_SHUTDOWN_GATE_H_

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "layer/objects/point.h"
#include "layer/platform/os/atomics.h"
#include "layer/platform/os/threads.h"

namespace clguard::shutdown {

enum class Phase : std::uint8_t {
  kRunning,
  kDraining,   // Other threads wait at the gate.
  kOutliving,  // The program's destructors are running.
  kClosed,     // No call reaches a driver again.
  // The driver may be half gone or in mid-call. Retains and releases succeed
  // without it, and other calls go to it as they would with no layer.
  kBypass,
  kForwardAll,    // Observe mode, when the records cannot be trusted.
  kChildExit,     // A forked child, which has none of the driver's threads.
  kObservedLate,  // Observe mode, once the driver's exit handlers are due.
};

enum class CallClass : std::uint8_t { kCount, kQuery, kWait, kOther };
enum class Verdict : std::uint8_t {
  kProceed,
  kObserve,  // Proceed, but let the driver have the call whatever comes of it.
  kProceedIfOwn,  // Unless its object was inherited through a fork.
  kForward,
  kSucceed,
  kFail,
};

// One per cache line, since its thread writes it at every call.
struct alignas(64) ThreadState {
  std::atomic<std::uint32_t> depth = 0;      // Calls and callbacks in progress.
  std::atomic<std::uint32_t> callbacks = 0;  // Of those.
  // See Waiting.
  platform::Relaxed<objects::Point> waits_for;
  platform::Relaxed<const char*> waits_in;
  std::atomic<bool> broken_off = false;
  std::atomic<bool> taken = true;
  // It has run a callback outside any call.
  std::atomic<bool> drivers_own = false;
  std::atomic<bool> exiting = false;
  std::atomic<bool> at_gate = false;  // Waiting there, before or after a call.
  std::atomic<platform::ThreadId> id = 0;
  // The call that it has been in since then, if that began during exit or
  // calls are timed.
  std::atomic<const char*> timed_call = nullptr;
  std::atomic<platform::Clock::time_point> timed_since{};
  std::atomic<bool> named = false;  // That call has been reported.
  ThreadState* next = nullptr;
};

namespace gate_internal {

// Zero while there is nothing to do at the gate. Otherwise a phase and flags.
inline constinit std::atomic<std::uint32_t> attention = 0;
inline constinit thread_local ThreadState* current CLGUARD_FAST_TLS = nullptr;

[[gnu::cold]] ThreadState& Enroll();
[[gnu::cold]] Verdict Admit(ThreadState& thread, const char* call, CallClass);
[[gnu::cold]] void Dismiss(ThreadState& thread);

template <class T>
[[gnu::cold, gnu::noinline]] T DismissWith(T result) {
  Dismiss(*current);
  return result;
}

}  // namespace gate_internal

// Whether calls need no more than checking and counting. Relaxed, because
// SetPhase fences all threads.
inline bool IsCalm() {
  return gate_internal::attention.load(std::memory_order_relaxed) == 0;
}

inline ThreadState& ThisThread() {
  ThreadState* const thread = gate_internal::current;
  return thread != nullptr ? *thread : gate_internal::Enroll();
}

// One call of the program's. A thread stores its depth and then reads the
// phase; SetPhase stores the phase, fences every thread, and only then are the
// depths read. So one side always sees the other, at no cost to this one.
class Visit {
 public:
  explicit Visit(ThreadState& thread = ThisThread()) : thread_(thread) {
    Add(1);
  }
  [[gnu::always_inline]] ~Visit() {
    Add(-1);
    if (!IsCalm()) [[unlikely]] {
      gate_internal::Dismiss(thread_);
    }
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  Verdict Admit(const char* call, CallClass call_class) {
    return IsCalm() ? Verdict::kProceed
                    : gate_internal::Admit(thread_, call, call_class);
  }

 private:
  void Add(int step) {
    // Release: whoever sees this thread outside also sees what it did inside.
    thread_.depth.store(thread_.depth.load(std::memory_order_relaxed) +
                            static_cast<std::uint32_t>(step),
                        std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  ThreadState& thread_;
};

// A Visit in two halves that keep nothing in registers between them. Declines
// unless all is calm and this is the outermost call of a known thread.
inline bool TryBeginVisit() {
  ThreadState* const thread = gate_internal::current;
  if (thread == nullptr || thread->depth.load(std::memory_order_relaxed) != 0)
      [[unlikely]] {
    return false;
  }
  thread->depth.store(1, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (IsCalm()) [[likely]] {
    return true;
  }
  thread->depth.store(0, std::memory_order_release);
  return false;
}

// Returns `result`.
template <class T>
T EndVisit(T result) {
  gate_internal::current->depth.store(0, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return IsCalm() ? result : gate_internal::DismissWith(result);
}

// Lets the thread that paused the others run the program's callbacks, whose
// calls then count as nested and are not held.
class OwnVisit {
 public:
  OwnVisit() : thread_(ThisThread()) { ++thread_.depth; }
  ~OwnVisit() { --thread_.depth; }
  OwnVisit(const OwnVisit&) = delete;
  OwnVisit& operator=(const OwnVisit&) = delete;

 private:
  ThreadState& thread_;
};

// One callback from a driver. Never held back.
class CallbackVisit {
 public:
  CallbackVisit();
  ~CallbackVisit() {
    --thread_.callbacks;
    --thread_.depth;
  }
  CallbackVisit(const CallbackVisit&) = delete;
  CallbackVisit& operator=(const CallbackVisit&) = delete;

 private:
  ThreadState& thread_;
};

Phase CurrentPhase();
void SetPhase(Phase phase);
// Returns false if the phase was not `from`.
bool ChangePhase(Phase from, Phase to);

// Once the program's state is gone.
void MuteCallbacks();
bool MayCallBack();

// Sends every retain and release through the gate.
void ObserveAllCalls();

// The first thread to call this begins the exit, and gets true.
bool BeginExit();
// Makes this one of the threads that the gate never holds.
void JoinExit();
bool IsExitingThread();
bool ExitHasBegun();
bool ExitIsJoining(const ThreadState& thread);

// `listener` hears of each call that begins in Phase::kOutliving.
void ListenForLateCalls(void (*listener)());

// Notes when each call begins from now on, and tells `listener`. Queries are
// left out.
void TimeCalls(void (*listener)());

// While the drain may be waiting for one of them, it holds no thread.
void LetThreadsHelpDrain(bool may);
bool ThreadsMayHelpDrain();
// Threads that waited out the drain go on when the exiting thread waits for
// something, perhaps for them, or else at this time.
void HoldDrainedThreadsUntil(platform::Clock::time_point time);
// Threads that met the closed gate get their error at this time.
void ParkThreadsUntil(platform::Clock::time_point time);

// Whether this thread is in a call or a callback.
bool IsInsideCall();
// Of those that have made a call or run a callback.
bool AnyOtherThread(absl::FunctionRef<bool(ThreadState&)> predicate);
// In a wait that only the program can end, by setting a user event.
bool IsHeldBack(const ThreadState& thread);
bool AnyOtherIsHeldBack();
// Whether another thread is in a call or a callback, and is not held back.
bool OthersInside();

// In a forked child.
void ForgetOtherThreads();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_GATE_H_
