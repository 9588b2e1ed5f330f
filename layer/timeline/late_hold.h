// The layer may learn that work has ended in a callback, and so on a driver's
// thread. A release that it had put off until then must not be made there: some
// wait for work, which needs that very thread.

#ifndef CLGUARD_LAYER_TIMELINE_LATE_HOLD_H_
#define CLGUARD_LAYER_TIMELINE_LATE_HOLD_H_

#include "layer/objects/lifetime.h"

namespace clguard::timeline {

// Spans a driver's call into the layer.
class InCallback {
 public:
  InCallback() { ++depth_; }
  ~InCallback() { --depth_; }
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;

  static bool Now() { return depth_ != 0; }

 private:
  static inline constinit thread_local int depth_ = 0;
};

// A hold that leaves such a release to a short-lived thread of the layer's.
class LateHold {
 public:
  LateHold() = default;
  explicit LateHold(objects::Record* object) : hold_(object) {}
  LateHold(LateHold&&) = default;
  LateHold& operator=(LateHold&&) = default;
  ~LateHold();

  objects::Record* get() const { return hold_.get(); }

 private:
  objects::Hold hold_;
};

// Whether that thread has yet to finish.
bool AnyLateRelease();
// In a forked child.
void ForgetLateReleases();

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_LATE_HOLD_H_
