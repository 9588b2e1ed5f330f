#include "layer/shutdown/gate.h"

#include <new>

#include "layer/platform/exit_hooks.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"

namespace clguard::shutdown {
namespace {

using gate_internal::attention;
using gate_internal::current;
using platform::Clock;

constexpr std::uint32_t kPhaseBits = 0xff;
constexpr std::uint32_t kObserving = 1 << 8;
constexpr std::uint32_t kChoreDue = 1 << 9;

constinit std::atomic<ThreadState*> threads = nullptr;  // Only grows.
constinit ThreadState unlisted;  // Shared by threads that got no memory.

constinit std::atomic<bool> muted = false;
constinit std::atomic<ThreadState*> exiting_state = nullptr;
constinit std::atomic<platform::ThreadId> exiting_id = 0;
constinit std::atomic<Clock::time_point> hold_until = Clock::time_point();
constinit std::atomic<Clock::time_point> park_until = Clock::time_point::max();

constinit std::atomic<bool (*)()> due_chore = nullptr;
constinit std::atomic<std::uint32_t> chores_requested = 0;

template <class Predicate>
bool AnyOtherThread(Predicate predicate) {
  for (ThreadState* thread = threads; thread; thread = thread->next) {
    if (thread != current && predicate(*thread)) return true;
  }
  return false;
}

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
  thread.gated = false;
  thread.drivers_own = thread.exiting = false;
  thread.taken = false;
}

void EnrollAnyThread() {
  current = &TakeState();
  if (current == &unlisted) return;
  platform::AtThreadEnd(
      [](void* thread) {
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
  return (exiting.depth == 0 || exiting.gated) &&
         platform::IsAsleep(exiting_id);
}

// A thread that goes on after the drain runs into a program that is being
// destroyed, which without the layer it might never have reached: Python's
// daemon threads abort there. So it waits on, unless a destructor may be
// joining it.
void WaitOutDrain() {
  platform::WaitUntil(Clock::time_point::max(),
                      [] { return CurrentPhase() != Phase::kDraining; });
  report::Attempt([] {
    platform::WaitUntil(hold_until, [] {
      return CurrentPhase() != Phase::kOutliving || ExitIsWaiting();
    });
  });
}

// An error would send the thread into code whose statics are gone. The process
// normally ends first.
void Park() {
  platform::WaitUntil(Clock::time_point::max(),
                      [] { return Clock::now() >= park_until.load(); });
}

void DoChore(ThreadState& thread) {
  const std::uint32_t requested = chores_requested;
  if (thread.chores_seen == requested) return;
  thread.chores_seen = requested;
  if (!due_chore.load()()) return;
  attention &= ~kChoreDue;
  if (chores_requested != requested) attention |= kChoreDue;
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
  if (!ExitHasBegun()) platform::WatchThisThread();
  return *current;
}

Verdict Admit(ThreadState& thread, const char* call, CallClass call_class) {
  // A call from a callback belongs to work that is being waited for.
  const bool outermost = thread.depth == 1;
  while (CurrentPhase() == Phase::kDraining && outermost && MayBeHeld(thread)) {
    thread.depth = 0;
    WaitOutDrain();
    thread.depth = 1;
  }
  const bool counts = call_class == CallClass::kCount;
  switch (CurrentPhase()) {
    case Phase::kClosed:
      if (!outermost) break;
      return counts ? Verdict::kSucceed : Verdict::kFail;
    case Phase::kBypass:
      return counts ? Verdict::kSucceed : Verdict::kForward;
    case Phase::kForwardAll:
      return Verdict::kForward;
    case Phase::kChildExit:
      if (call_class == CallClass::kQuery) break;
      return call_class == CallClass::kOther ? Verdict::kFail
                                             : Verdict::kSucceed;
    case Phase::kObservedLate:
      report::Report({.kind = report::FindingKind::kLateCall,
                      .call = call,
                      .what = "the driver's exit handlers have begun to run",
                      .action = "forwarded the call"});
      break;
    default:
      break;
  }
  return Verdict::kProceed;
}

void Dismiss(ThreadState& thread) {
  if (thread.depth != 0 || !MayBeHeld(thread)) return;
  if (CurrentPhase() == Phase::kDraining) WaitOutDrain();
  if (CurrentPhase() == Phase::kClosed) Park();
  if ((attention & (kChoreDue | kPhaseBits)) == kChoreDue) DoChore(thread);
}

std::int32_t DismissWith(std::int32_t status) {
  Dismiss(*current);
  return status;
}

}  // namespace gate_internal

CallbackVisit::CallbackVisit() : thread_(ThisThread()) {
  if (thread_.depth++ == 0) thread_.drivers_own = !platform::IsMainThread();
}

bool CallbackVisit::MayRun() const { return !muted; }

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

void ObserveAllCalls() { attention |= kObserving; }

void BecomeExitingThread() {
  if (current == nullptr) EnrollAnyThread();
  current->exiting = true;
  exiting_id = platform::CurrentThread();
  exiting_state = current;
}

bool IsExitingThread() { return current != nullptr && current->exiting; }

bool ExitHasBegun() { return exiting_state != nullptr; }

void HoldDrainedThreadsUntil(Clock::time_point time) { hold_until = time; }

void ParkThreadsUntil(Clock::time_point time) { park_until = time; }

bool OthersInside(Gated gated) {
  return AnyOtherThread([&](const ThreadState& thread) {
    return thread.depth != 0 && (gated == Gated::kCount || !thread.gated);
  });
}

void ForgetOtherThreads() {
  AnyOtherThread([](ThreadState& thread) {
    GiveBack(thread);
    return false;
  });
}

void RequestChore(bool (*chore)()) {
  due_chore = chore;
  ++chores_requested;
  attention |= kChoreDue;
}

}  // namespace clguard::shutdown
