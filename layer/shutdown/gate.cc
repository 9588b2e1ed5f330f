#include "layer/shutdown/gate.h"

#include <new>

#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/platform/os/atomics.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/late_calls.h"
#include "layer/timeline/host_uses.h"

namespace clguard::shutdown {
namespace {

using gate_internal::attention;
using gate_internal::current;
using platform::Clock;

constexpr std::uint32_t kPhaseBits = 0xff;
constexpr std::uint32_t kObserving = 1 << 8;
constexpr std::uint32_t kTiming = 1 << 9;

constinit std::atomic<ThreadState*> threads = nullptr;  // Only grows.
constinit ThreadState unlisted;  // Shared by threads that got no memory.

constinit std::atomic<bool> muted = false;
constinit std::atomic<bool> drain_needs_help = false;
constinit std::atomic<ThreadState*> exiting_state = nullptr;
constinit std::atomic<void (*)()> late_call_listener = nullptr;
constinit std::atomic<void (*)()> timed_call_listener = nullptr;
constinit std::atomic<bool> had_caller = false;
constinit std::atomic<Clock::time_point> hold_until = Clock::time_point();
constinit std::atomic<Clock::time_point> park_until = Clock::time_point::max();

ThreadState& TakeState() {
  for (ThreadState* thread = threads; thread; thread = thread->next) {
    if (!thread->taken && !thread->taken.exchange(true)) return *thread;
  }
  auto* const thread = new (std::nothrow) ThreadState;
  if (thread == nullptr) {
    report::NoteOutOfMemory();
    return unlisted;
  }
  thread->next = threads;
  while (!threads.compare_exchange_weak(thread->next, thread)) {
  }
  return *thread;
}

void GiveBack(ThreadState& thread) {
  thread.depth = 0;
  thread.callbacks = 0;
  thread.waits_for.Set({});
  thread.timed_call = nullptr;
  thread.drivers_own = thread.exiting = thread.at_gate = false;
  thread.taken = false;
}

// Another thread will get it, perhaps the one that drains.
void NoteStackGone() {
  if (platform::addresses_in_use.IsEmpty() || platform::IsMainThread() ||
      platform::IsDetaching() || !RecordsAreSound()) {
    return;
  }
  const auto [lowest, size] = platform::OwnStack();
  timeline::NoteGone({lowest, size});
}

void EnrollAnyThread() {
  current = &TakeState();
  if (current == &unlisted) return;
  current->id = platform::CurrentThread();
  platform::AtThreadEnd(
      [](void* thread) {
        NoteStackGone();
        current = nullptr;
        GiveBack(*static_cast<ThreadState*>(thread));
      },
      current);
}

bool MayBeHeld(const ThreadState& thread) {
  return !thread.exiting && !thread.drivers_own && &thread != &unlisted &&
         !platform::BlocksThreads();
}

bool ExitIsWaiting() {
  const ThreadState& exiting = *exiting_state;
  return (exiting.depth == 0 || IsHeldBack(exiting)) &&
         platform::IsAsleep(exiting.id);
}

// A thread that goes on after the drain runs into a program that is being
// destroyed, which without the layer it might never have reached: Python's
// daemon threads abort there. So it waits on, unless a destructor may be
// joining it.
void WaitOutDrain(ThreadState& thread) {
  thread.at_gate = true;
  platform::WaitUntil(Clock::time_point::max(), [] {
    return CurrentPhase() != Phase::kDraining || drain_needs_help;
  });
  report::IgnoringOom([] {
    platform::WaitUntil(hold_until, [] {
      return CurrentPhase() != Phase::kOutliving || ExitIsWaiting();
    });
  });
  thread.at_gate = false;
}

// An error would send the thread into code whose statics are gone. The process
// normally ends first, unless a library that was held back joins the thread.
void Park(const ThreadState& thread) {
  report::IgnoringOom([&] {
    platform::WaitUntil(Clock::time_point::max(), [&] {
      return Clock::now() >= park_until.load() || ExitIsJoining(thread);
    });
  });
}

void Time(ThreadState& thread, const char* call) {
  thread.named = false;
  thread.timed_since = Clock::now();
  thread.timed_call = call;
}

void FenceIfNeeded() {
  if (AnyOtherThread([](ThreadState& thread) { return thread.taken.load(); })) {
    platform::FenceOtherThreads();
  }
}

}  // namespace

namespace gate_internal {

ThreadState& Enroll() {
  EnrollAnyThread();
  if (!had_caller.exchange(true)) platform::is_first_caller = true;
  if (!ExitHasBegun()) platform::WatchThisThread();
  return *current;
}

Verdict Admit(ThreadState& thread, const char* call, CallClass call_class) {
  // A call from a callback belongs to work that is being waited for.
  const bool outermost = thread.depth == 1;
  while (CurrentPhase() == Phase::kDraining && outermost && MayBeHeld(thread)) {
    thread.depth = 0;
    WaitOutDrain(thread);
    thread.depth = 1;
    if (drain_needs_help) break;
  }
  if (outermost && ExitHasBegun()) CheckLateCall(call);
  const bool counts = call_class == CallClass::kCount;
  switch (CurrentPhase()) {
    case Phase::kRunning:
      if (outermost && (attention & kTiming) != 0 &&
          call_class != CallClass::kQuery) {
        Time(thread, call);
        timed_call_listener.load()();
      }
      break;
    case Phase::kOutliving:
      if (!outermost) break;
      Time(thread, call);
      late_call_listener.load()();
      break;
    case Phase::kClosed:
      if (!outermost) break;
      return counts ? Verdict::kSucceed : Verdict::kFail;
    case Phase::kBypass:
      return counts ? Verdict::kSucceed : Verdict::kForward;
    case Phase::kForwardAll:
      return Verdict::kForward;
    case Phase::kChildExit:
      if (call_class == CallClass::kQuery) break;
      return Verdict::kProceedIfOwn;
    case Phase::kObservedLate:
      report::Report({.kind = report::FindingKind::kLateCall,
                      .call = call,
                      .what = "the driver's exit handlers have begun to run",
                      .action = "forwarded the call"});
      break;
    default:
      break;
  }
  return (attention & kObserving) != 0 ? Verdict::kObserve : Verdict::kProceed;
}

void Dismiss(ThreadState& thread) {
  if (thread.depth != 0) return;
  thread.timed_call = nullptr;
  if (!MayBeHeld(thread)) return;
  if (CurrentPhase() == Phase::kDraining) WaitOutDrain(thread);
  if (CurrentPhase() == Phase::kClosed) Park(thread);
}

}  // namespace gate_internal

CallbackVisit::CallbackVisit() : thread_(ThisThread()) {
  ++thread_.callbacks;
  if (thread_.depth++ == 0) thread_.drivers_own = !platform::IsMainThread();
}

Phase CurrentPhase() { return static_cast<Phase>(attention & kPhaseBits); }

void SetPhase(Phase phase) {
  while (!ChangePhase(CurrentPhase(), phase)) {
  }
}

bool ChangePhase(Phase from, Phase to) {
  std::uint32_t seen = attention;
  do {
    if (static_cast<Phase>(seen & kPhaseBits) != from) return false;
  } while (!attention.compare_exchange_weak(
      seen, (seen & ~kPhaseBits) | static_cast<std::uint32_t>(to)));
  if (to == Phase::kDraining || to == Phase::kClosed) FenceIfNeeded();
  return true;
}

void MuteCallbacks() { muted = true; }

bool MayCallBack() { return !muted; }

void LetThreadsHelpDrain(bool may) { drain_needs_help = may; }

bool ThreadsMayHelpDrain() { return drain_needs_help; }

void ObserveAllCalls() { attention |= kObserving; }

bool BeginExit() {
  if (current == nullptr) EnrollAnyThread();
  ThreadState* nobody = nullptr;
  if (!exiting_state.compare_exchange_strong(nobody, current)) return false;
  JoinExit();
  return true;
}

void JoinExit() {
  if (current == nullptr) EnrollAnyThread();
  current->exiting = true;
}

bool IsExitingThread() { return current != nullptr && current->exiting; }

bool ExitHasBegun() { return exiting_state != nullptr; }

bool ExitIsJoining(const ThreadState& thread) {
  return platform::IsJoining(exiting_state.load()->id, thread.id);
}

void ListenForLateCalls(void (*listener)()) { late_call_listener = listener; }

void TimeCalls(void (*listener)()) {
  timed_call_listener = listener;
  attention |= kTiming;
}

void HoldDrainedThreadsUntil(Clock::time_point time) { hold_until = time; }

void ParkThreadsUntil(Clock::time_point time) { park_until = time; }

bool IsInsideCall() { return current != nullptr && current->depth != 0; }

bool AnyOtherThread(absl::FunctionRef<bool(ThreadState&)> predicate) {
  for (ThreadState* thread = threads; thread; thread = thread->next) {
    if (thread != current && predicate(*thread)) return true;
  }
  return false;
}

bool IsHeldBack(const ThreadState& thread) {
  return timeline::IsHeldBack(thread.waits_for());
}

bool AnyOtherIsHeldBack() {
  return AnyOtherThread(
      [](const ThreadState& thread) { return IsHeldBack(thread); });
}

bool OthersInside() {
  return AnyOtherThread([](const ThreadState& thread) {
    return thread.depth != 0 && !IsHeldBack(thread);
  });
}

void ForgetOtherThreads() {
  if (current != nullptr) current->id = platform::CurrentThread();
  AnyOtherThread([](ThreadState& thread) {
    GiveBack(thread);
    return false;
  });
}

}  // namespace clguard::shutdown
