// How far each command has got, as far as the program's own calls reveal it.
// This knows no driver and no exit.
//
// A *point* is a command or a user event. It has a number on a *lane*: one for
// each queue, and one for the host, which has the user events. A point follows
// others by its lane's order and by *edges*, which come from wait lists.
//
//   Submit(lane, ...)         adds a point
//   Observe(point, evidence)  is the only way in for what the program learns
//   ProgressOf(point)         is the question
//
// What a command needs, such as host memory, is a Use, and lasts until its
// point ends. What one thread has learnt, the process has learnt. That can miss
// a fault, but never invents one.
//
// A plain command raises one watermark and stores nothing.

#ifndef CLGUARD_LAYER_TIMELINE_TIMELINE_H_
#define CLGUARD_LAYER_TIMELINE_TIMELINE_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "layer/objects/point.h"
#include "layer/platform/os/atomics.h"

namespace clguard::timeline {

using objects::Point;

enum class Evidence : std::uint8_t {
  // So has all that it follows.
  kSucceeded,
  // clFinish returned: it has ended, and so has all before it on its lane.
  kFinished,
  // It has ended, which proves nothing about what it follows. What follows it
  // may fail too, or never start.
  kFailed,
  // Of it and all before it on its lane. The program may know more than the
  // layer can follow, so this silences findings, but ends nothing.
  kMayHaveEnded,
};

enum class Progress : std::uint8_t {
  kHeldBack,  // It follows an unset user event, so nothing may wait for it.
  kPending,
  kMayHaveEnded,
  kEnded,
};

// It is told, and destroyed, with no lock held.
class Use {
 public:
  virtual ~Use() = default;

  Point point() const { return point_(); }
  // False once the program may know that the point has ended.
  bool certain() const { return certain_.load(); }

  // No thread returns from learning that before this has run.
  virtual void OnMayHaveEnded() {}
  // The point is no longer held back.
  virtual void OnLetGo(bool /*may_fail*/) {}

 protected:
  // Whether OnMayHaveEnded is wanted.
  explicit Use(bool listens = false) : listens_(listens) {}

 private:
  friend class Graph;
  const bool listens_;
  std::atomic<bool> certain_ = true;
  platform::Relaxed<Point> point_;
};

// What a point follows besides its lane's order, and what it needs.
struct Links {
  absl::InlinedVector<Point, 2> after{};
  absl::InlinedVector<std::shared_ptr<Use>, 1> uses{};
  // These two matter on a lane that is not in order.
  bool follows_all = false;
  bool is_barrier = false;
  bool may_fail = false;  // It waits for an event that has failed.
  // It stands for a call that is still to be made, or is waiting. It is only
  // ever held back, and ends when it is let go.
  bool is_placeholder = false;
};

class Lane {
 public:
  explicit Lane(bool in_order);

  Point At(std::uint64_t number) const { return {id_, number}; }
  Point Tail() const { return At(submitted()); }
  bool in_order() const { return in_order_(); }
  // Only while it is not busy.
  void SetInOrder(bool in_order) { in_order_.Set(in_order); }

  // Each of these counts the lane's first points, and only rises.
  std::uint64_t submitted() const { return submitted_.load(); }
  std::uint64_t flushed() const { return std::max(flushed_(), ended()); }
  std::uint64_t ended() const { return ended_(); }
  void NoteFlushed(std::uint64_t count) { flushed_.Raise(count); }

  bool Busy() const { return ended() < submitted(); }
  bool Unflushed() const { return flushed() < submitted(); }
  // Whether an unfinished point has an edge.
  bool WaitsForOthers() const { return ended() < last_with_edge_(); }
  // The last point that may have failed, or 0. After one, a success on the lane
  // does not speak for earlier points: PoCL links each to just the one before.
  std::uint64_t last_broken() const { return last_broken_(); }
  bool Broken() const { return ended() < last_broken(); }
  // The first point that is held back, or kNone.
  static constexpr std::uint64_t kNone = UINT64_MAX;
  std::uint64_t first_held() const { return first_held_.load(); }
  bool HeldBack() const { return first_held() != kNone; }
  // Whether an unfinished point is not held back.
  bool HasRunnable() const;
  // Whether a point with no edge would be held back.
  bool HoldsBackNext(bool follows_all) const;

 private:
  friend class Graph;
  friend Point Submit(Lane& lane, std::uint64_t seen);
  struct Sparse;
  Lane();  // The host's.

  Point::LaneId id_ = 0;
  platform::Relaxed<bool> in_order_;
  std::atomic<bool> is_plain_ = true;  // Nothing in sparse_ matters.
  std::atomic<std::uint64_t> submitted_ = 0;
  std::atomic<std::uint64_t> first_held_ = kNone;
  platform::Watermark flushed_, ended_, may_have_ended_;
  platform::Watermark last_with_edge_, last_broken_;
  Sparse* sparse_ = nullptr;
};

// Gives the lane its id. It is never destroyed then, and its numbers never
// start again. Throws std::bad_alloc.
void AddLane(Lane& lane);

// Call once the driver has the command. `seen` is lane.submitted() from before
// that call: of points that other threads add meanwhile, the order is unknown.
Point Submit(Lane& lane, std::uint64_t seen, Links& links);
[[gnu::noinline]] Point SubmitOutOfTurn(Lane& lane, std::uint64_t seen);
inline Point Submit(Lane& lane, std::uint64_t seen) {
  std::uint64_t last = seen;
  if ((lane.in_order() || !lane.HeldBack()) &&
      lane.submitted_.compare_exchange_strong(last, seen + 1)) [[likely]] {
    return lane.At(seen + 1);
  }
  return SubmitOutOfTurn(lane, seen);
}

// A user event, which is held back until it is observed.
Point SubmitGate(std::shared_ptr<Use> use);
// A placeholder on the host's lane.
Point SubmitWait(Links& links);
// Ends a placeholder whose call came to nothing, or a gate that nobody has
// seen.
void Withdraw(Point point);

void Observe(Point point, Evidence evidence);
// Evidence::kMayHaveEnded, for every point so far.
void AllMayHaveEnded();
// How often that has been so. It changes only lanes that have a Use, so whoever
// asks about other points must watch this too.
inline constinit platform::Tally<std::uint64_t> doubts;

// No point at all counts as ended. Point::kLastNumber stands for the end of its
// lane, which is held back if any point is.
Progress ProgressOf(Point point);
inline bool HasEnded(Point point) {
  return ProgressOf(point) == Progress::kEnded;
}
inline bool IsHeldBack(Point point) {
  return ProgressOf(point) == Progress::kHeldBack;
}

// Whether it follows a point that has failed, or may have.
bool MayFail(Point point);

// The unset user events that hold a point back.
std::vector<std::shared_ptr<Use>> GatesBefore(Point point);
// Those that hold anything back which has not been cancelled anyway.
std::vector<std::shared_ptr<Use>> AwaitedGates();
// Whether a point of the lane is held back by that very point.
bool WaitsFor(const Lane& lane, Point point);

namespace internal {
// In pieces that never move.
using Piece = std::array<std::atomic<Lane*>, 1024>;
inline constinit std::array<std::atomic<Piece*>, Point::kMostLanes / 1024>
    lanes{};
inline constinit std::atomic<bool> any_certain = false;
}  // namespace internal

// The host's comes first, and those of queues after it.
inline constexpr Point::LaneId kHostLane = 1;
Point::LaneId LastLane();

inline Lane& LaneOf(Point point) {
  return *(*internal::lanes[point.lane() / 1024])[point.lane() % 1024];
}

// Whether it has ended, and so has all before it on its lane.
inline bool HasEndedUpTo(Point point) {
  return !point || point.number() <= LaneOf(point).ended();
}

// False if AllMayHaveEnded would change no Use.
inline bool AnyCertainUse() { return internal::any_certain; }

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_TIMELINE_H_
