// The layer's locks. Each guards a short stretch of bookkeeping, and none is
// held across a call to a driver, a callback or the OS loader. A thread that
// holds one takes only those further down the list.

#ifndef CLGUARD_LAYER_PLATFORM_LOCK_H_
#define CLGUARD_LAYER_PLATFORM_LOCK_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace clguard::platform {

enum class Lock : std::uint8_t {
  kRootDevices,
  kTable,
  kQuarantine,
  kQueues,
  kAllocations,
  kMappings,
  kCallbacks,
  kPlugins,
  kFindings,
  kStacks,
  kJournal,
  kDeferred,
  kCount,
};

// Holds a lock for a scope. These are spin locks because they need no
// destructor, and because a forked child can tell whether one was held.
class Guard {
 public:
  explicit Guard(Lock lock)
      : held_(flags_[static_cast<std::size_t>(lock)].held) {
    if (held_.exchange(true, std::memory_order_acquire)) Contend(held_);
  }
  ~Guard() { held_.store(false, std::memory_order_release); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  // In a forked child: whether a thread that no longer exists holds a lock.
  static bool AnyHeld();

 private:
  struct alignas(64) Flag {
    std::atomic<bool> held;
  };
  static void Contend(std::atomic<bool>& held);

  static inline std::array<Flag, static_cast<int>(Lock::kCount)> flags_;
  std::atomic<bool>& held_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_LOCK_H_
