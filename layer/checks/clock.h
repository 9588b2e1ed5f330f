// What a command is known to come after, over all lanes. The timeline says what
// the host has learnt; this says what events and barriers promise.

#ifndef CLGUARD_LAYER_CHECKS_CLOCK_H_
#define CLGUARD_LAYER_CHECKS_CLOCK_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "layer/objects/point.h"

namespace clguard::checks {

// A command that has been judged. Serial numbers give the order of that.
struct Mark {
  objects::Point point;
  std::uint64_t serial = 0;
};

// Immutable, and cheap to copy. It has nothing on its own in-order lane, nor of
// what has ended, and at most a few dozen stretches more than its wait list:
// past that, it takes the oldest commands of all lanes to be before it.
class Clock {
 public:
  // Points of one lane, the newest of which has that serial number.
  struct Stretch {
    objects::Point first, last;
    std::uint64_t serial;
  };
  class Builder;

  std::span<const Stretch> stretches() const {
    return stretches_ ? *stretches_ : std::span<const Stretch>();
  }
  bool IsCopyOf(const Clock& other) const {
    return stretches_ == other.stretches_ && horizon_ == other.horizon_;
  }

  // Of the command at `own`, whose clock this is.
  bool Follows(objects::Point earlier, objects::Point own) const;
  bool MayFollow(Mark earlier, objects::Point own) const {
    return earlier.serial <= horizon_ || Follows(earlier.point, own);
  }

 private:
  std::shared_ptr<const std::vector<Stretch>> stretches_;
  std::uint64_t horizon_ = 0;
};

class Clock::Builder {
 public:
  void Add(const Clock& clock);
  void Add(const Stretch& stretch) {
    stretches_.push_back(stretch);
    ++direct_;
  }
  void AddAllUpTo(std::uint64_t serial);

  // Leaves out a lane.
  Clock Build(objects::Point::LaneId without);

 private:
  absl::InlinedVector<Stretch, 96> stretches_;
  std::size_t direct_ = 0;
  std::uint64_t horizon_ = 0;
};

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_CLOCK_H_
