// Keeps optional work to a small share of a program's time.

#ifndef CLGUARD_LAYER_OBJECTS_ALLOWANCE_H_
#define CLGUARD_LAYER_OBJECTS_ALLOWANCE_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "layer/platform/os/atomics.h"

namespace clguard::objects {

// So many units a second, of which one second's worth can be saved up. Threads
// that race spend a little more.
class Allowance {
 public:
  constexpr explicit Allowance(double per_second) : per_second_(per_second) {}

  // Whether anything is left. If so, it may be overdrawn.
  bool Spend(std::uint64_t units) {
    const double now =
        std::chrono::duration<double>(platform::Clock::now().time_since_epoch())
            .count();
    if (spent_until_() > now) return false;
    spent_until_.Set(std::max(spent_until_(), now - 1) +
                     static_cast<double>(units) / per_second_);
    return true;
  }

 private:
  const double per_second_;
  platform::Relaxed<double> spent_until_;
};

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_ALLOWANCE_H_
