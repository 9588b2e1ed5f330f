// What exit will do. A plan starts whole, and a fact can only take abilities
// away. docs/how-it-works.md shows the same ladder.

#ifndef CLGUARD_LAYER_SHUTDOWN_PLAN_H_
#define CLGUARD_LAYER_SHUTDOWN_PLAN_H_

#include <algorithm>
#include <cstdint>

#include "layer/platform/exit/exit_hooks.h"

namespace clguard::shutdown {

// Each also lacks what those before it lack.
enum class Rung : std::uint8_t {
  kWhole,
  kNoFrees,     // Objects are left to the OS.
  kNoLateWait,  // Nor does it wait for what the program's destructors enqueue.
  kNoWaits,     // Nor for any work.
  kNoDriver,    // Retains and releases no longer reach the driver.
};

class Plan {
 public:
  // Returns whether that took anything away.
  bool LowerTo(Rung rung, const char* reason) {
    if (rung <= rung_) return false;
    rung_ = rung;
    reason_ = reason;
    return true;
  }
  void LimitHandlersTo(platform::HeldHandlers most) {
    handlers_ = std::min(handlers_, most);
  }

  bool frees() const { return rung_ < Rung::kNoFrees; }
  bool waits_late() const { return rung_ < Rung::kNoLateWait; }
  bool waits() const { return rung_ < Rung::kNoWaits; }
  bool uses_driver() const { return rung_ < Rung::kNoDriver; }
  // Those of the drivers' handlers and destructors that will run.
  platform::HeldHandlers handlers() const { return handlers_; }
  // The first fact that brought it this low. Empty while it is whole.
  const char* reason() const { return reason_; }

 private:
  Rung rung_ = Rung::kWhole;
  platform::HeldHandlers handlers_ = platform::HeldHandlers::kAll;
  const char* reason_ = "";
};

// Reasons that the C API gives too.
inline constexpr const char* kOnlyObserves = "observe mode changes nothing";
inline constexpr const char* kBudgetSpent =
    "commands, builds or callbacks were still running when the time budget "
    "was spent";

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_PLAN_H_
