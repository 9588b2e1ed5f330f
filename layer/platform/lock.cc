#include "layer/platform/lock.h"

#include <algorithm>

#include "layer/platform/threads.h"

namespace clguard::platform {

void Guard::Contend(std::atomic<bool>& held) {
  // Sleeping, unlike yielding, lets a holder of lower priority run.
  constexpr int kSpins = 2000;
  for (int tries = 0; held.load(std::memory_order_relaxed) ||
                      held.exchange(true, std::memory_order_acquire);) {
    if (++tries > kSpins) Sleep(std::chrono::microseconds(20));
  }
}

bool Guard::AnyHeld() {
  return std::any_of(flags_.begin(), flags_.end(),
                     [](const Flag& flag) { return flag.held.load(); });
}

}  // namespace clguard::platform
