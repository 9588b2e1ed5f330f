#include "layer/platform/os/lock.h"

#include <cstdlib>

#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"

namespace clguard::platform {

void Lock::Contend() {
  // Sleeping, unlike yielding, lets a holder of lower priority run.
  constexpr int kSpins = 2000;
  for (int tries = 0; held_.load(std::memory_order_relaxed) ||
                      held_.exchange(true, std::memory_order_acquire);) {
    if (++tries > kSpins) Sleep(std::chrono::microseconds(20));
  }
}

bool AnyLockHeld() {
  bool held = false;
#define CLGUARD_LOOK_AT_LOCK(name, rank) held |= locks::name.IsHeld();
  CLGUARD_LOCKS(CLGUARD_LOOK_AT_LOCK)
#undef CLGUARD_LOOK_AT_LOCK
  return held;
}

#if defined(CLGUARD_CHECK_LOCKS)
namespace {

constinit thread_local std::uint32_t held_locks = 0;

void RequireOrder(bool kept) {
  if (kept) return;
  WriteToStderr("clguard: the order of locks is broken\n");
  std::abort();
}

}  // namespace

void NoteLocking(std::uint32_t bit) {
  RequireOrder(held_locks < bit);
  held_locks |= bit;
}

void NoteUnlocking(std::uint32_t bit) { held_locks &= ~bit; }

void AssertNoLockHeld() { RequireOrder(held_locks == 0); }
#endif

}  // namespace clguard::platform
