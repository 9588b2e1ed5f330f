// The layer's locks. Each guards a short stretch of bookkeeping, and none is
// held across a call to a driver, a callback or the OS loader. Fields name
// theirs with ABSL_GUARDED_BY, which Clang checks.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LOCK_H_
#define CLGUARD_LAYER_PLATFORM_OS_LOCK_H_

#include <atomic>
#include <cstdint>

#include "absl/base/thread_annotations.h"

namespace clguard::platform {

// A spin lock, because that needs no destructor, and because a forked child can
// tell whether it was held.
class ABSL_LOCKABLE alignas(64) Lock {
 public:
  constexpr explicit Lock(int rank) : bit_(std::uint32_t{1} << rank) {}

  bool IsHeld() const { return held_.load(); }

 private:
  friend class Guard;
  void Contend();

  std::atomic<bool> held_ = false;
  const std::uint32_t bit_;
};

// A thread that holds one takes only those further down.
#define CLGUARD_LOCKS(LOCK) \
  LOCK(checks, 0)           \
  LOCK(root_devices, 1)     \
  LOCK(put_off, 2)          \
  LOCK(queues, 3)           \
  LOCK(timeline, 4)         \
  LOCK(blocks, 5)           \
  LOCK(table, 6)            \
  LOCK(allocations, 7)      \
  LOCK(mappings, 8)         \
  LOCK(callbacks, 9)        \
  LOCK(plugins, 10)         \
  LOCK(sites, 11)           \
  LOCK(findings, 12)        \
  LOCK(stacks, 13)          \
  LOCK(steps, 14)           \
  LOCK(patches, 15)         \
  LOCK(host_uses, 16)

namespace locks {
#define CLGUARD_DEFINE_LOCK(name, rank) inline constinit Lock name(rank);
CLGUARD_LOCKS(CLGUARD_DEFINE_LOCK)
#undef CLGUARD_DEFINE_LOCK
}  // namespace locks

// In a forked child: whether a thread that no longer exists holds a lock.
bool AnyLockHeld();

// A debug build aborts where the order is broken.
#if defined(CLGUARD_CHECK_LOCKS)
void NoteLocking(std::uint32_t bit);
void NoteUnlocking(std::uint32_t bit);
void AssertNoLockHeld();
#else
inline void NoteLocking(std::uint32_t /*bit*/) {}
inline void NoteUnlocking(std::uint32_t /*bit*/) {}
inline void AssertNoLockHeld() {}
#endif

// Holds a lock for a scope.
class ABSL_SCOPED_LOCKABLE Guard {
 public:
  explicit Guard(Lock& lock) ABSL_EXCLUSIVE_LOCK_FUNCTION(lock) : lock_(lock) {
    NoteLocking(lock.bit_);
    if (lock.held_.exchange(true, std::memory_order_acquire)) lock.Contend();
  }
  ~Guard() ABSL_UNLOCK_FUNCTION() {
    lock_.held_.store(false, std::memory_order_release);
    NoteUnlocking(lock_.bit_);
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

 private:
  Lock& lock_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LOCK_H_
