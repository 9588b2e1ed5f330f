// The one time budget for all that the layer adds to an exit.

#ifndef CLGUARD_LAYER_SHUTDOWN_BUDGET_H_
#define CLGUARD_LAYER_SHUTDOWN_BUDGET_H_

#include <algorithm>
#include <atomic>

#include "layer/platform/os/threads.h"
#include "layer/settings.h"

namespace clguard::shutdown {

// A budget's length, for what is not exit's own work. With none, other threads
// would have no chance, so the default stands in.
inline Duration Patience() {
  const Duration budget = CurrentSettings().timeout;
  return budget > Duration() ? budget : Settings().timeout;
}

// The time that it lasts comes out of the budget.
class Spending {
 public:
  ~Spending() { Add(platform::Clock::now() - start); }

  static void Add(Duration time) { spent_ += time.count(); }

  static Duration Left() {
    const Settings& settings = CurrentSettings();
    if (settings.exit == ExitPolicy::kAbandon) return {};
    return std::max(Duration(), settings.timeout - Duration(spent_));
  }

  const platform::Clock::time_point start = platform::Clock::now();
  const platform::Clock::time_point deadline = start + Left();

 private:
  static inline constinit std::atomic<Duration::rep> spent_ = 0;
};

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_BUDGET_H_
