// The work that the program leaves at exit, as the timeline shows it. None of
// this asks a driver anything: on some, a question starts the work.

#ifndef CLGUARD_LAYER_SHUTDOWN_LEFT_WORK_H_
#define CLGUARD_LAYER_SHUTDOWN_LEFT_WORK_H_

#include <cstdint>
#include <vector>

#include "layer/timeline/queue.h"

namespace clguard::shutdown {

// How many commands are not known to have ended.
std::uint64_t UnfinishedCommands();

// Whether a kernel, a read or what uses host memory is among a queue's.
bool HasWorkThatMatters(const timeline::Queue& queue);

// With the gate closed: whether a thread or a command that matters may still be
// at work inside a driver. Gives threads until the deadline to leave.
bool DriverMayBeRunning(platform::Clock::time_point deadline);

// What the program left running without ever waiting for it.
class AbandonedWork {
 public:
  // Looks at the queues and the callbacks, before the drain.
  void Survey();

  // Says nothing if a destructor has since waited for the work itself.
  void Report() const;

 private:
  std::vector<timeline::Point> results_;
  timeline::Point callback_;
};

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_LEFT_WORK_H_
