// Watches the calls that the program makes while it is exiting. One that
// outlasts a budget is named. One that waits for a user event is broken off,
// but only when no thread of the program is left to set that.
//
// With CLGUARD_LATE_CALLS, one that would have met a half destroyed driver
// without the layer is a finding.

#ifndef CLGUARD_LAYER_SHUTDOWN_LATE_CALLS_H_
#define CLGUARD_LAYER_SHUTDOWN_LATE_CALLS_H_

#include "layer/objects/record.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {

// Starts the watching thread, the first time.
void WatchLateCalls();

// Any call of the program's during exit.
[[gnu::cold]] void CheckLateCall(const char* call);
[[gnu::cold]] void CheckLateLaunch(const char* call,
                                   const objects::Record& kernel);
// After the program's last destructor: a thread that nobody has stopped.
void CheckThreadsAtEnd();

// Spans a call that waits for a point. For as long as a user event holds that
// back, the drain does not wait for the call.
class Waiting {
 public:
  Waiting(const char* call, objects::Point point)
      : thread_(ThisThread()), outer_(thread_.waits_for()) {
    thread_.waits_in.Set(call);
    thread_.waits_for.Set(point);
  }
  ~Waiting() { thread_.waits_for.Set(outer_); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  // Takes the driver's status. Some drivers call a cancelled wait a success.
  cl_int End(cl_int status) const {
    return thread_.broken_off ? EndBrokenOff(status) : status;
  }

 private:
  [[gnu::cold]] cl_int EndBrokenOff(cl_int status) const;

  ThreadState& thread_;
  const objects::Point outer_;
};

// False only if no other thread and no callback could. Reads /proc.
[[gnu::cold]] bool OthersCouldSetAnEvent();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_LATE_CALLS_H_
