// A driver's queue and its lane, and the few calls that the layer makes on it.
//
// A Queue is never freed. It lasts until its work has ended and nothing keeps
// the driver's queue, and then serves another.

#ifndef CLGUARD_LAYER_TIMELINE_QUEUE_H_
#define CLGUARD_LAYER_TIMELINE_QUEUE_H_

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/table.h"
#include "layer/timeline/timeline.h"

namespace clguard::timeline {

using objects::Hold;
using objects::Record;
using platform::Relaxed;
namespace locks = platform::locks;

// Of an event's final status.
inline Evidence EvidenceOf(cl_int status) {
  return status == CL_COMPLETE ? Evidence::kSucceeded : Evidence::kFailed;
}

// One reference to an event.
using SharedEvent = std::shared_ptr<_cl_event>;
// Of the layer's own. Empty for null.
SharedEvent OwnEvent(cl_event event);

class Queue : public Lane {
 public:
  // For a new queue. Throws std::bad_alloc.
  static Queue& Take();
  void Attach(Record* queue, cl_device_id device,
              cl_command_queue_properties properties);

  cl_command_queue handle() const { return handle_(); }
  cl_device_id device() const { return device_(); }
  const objects::Driver& driver() const { return objects::DriverAt(driver_()); }
  bool on_device() const { return on_device_(); }
  bool Serves(const Record& queue) const { return Weak().get() == &queue; }
  // False, and an empty hold, once the layer has released the driver's queue.
  bool IsOpen() const;
  Hold HoldOpen() const { return Hold(Weak()); }

  // Whether a command may wait for what the layer cannot follow.
  bool WaitsForOutside() const { return ended() < last_waiting_outside(); }

  // A synchronous driver would wait in a flush for the user event.
  bool FlushWouldBlock() const { return driver().synchronous && HeldBack(); }

  // The caller of these has a reference to the driver's queue.

  // Unless that could block for ever.
  void Flush();
  // A clFinish has returned that came after `last`.
  void NoteFinished(Point last);
  // After a call that the program may take for a wait, though it need be none.
  void NoteMayHaveFinished(Point last) const;
  // A marker after all commands so far. No event if the driver refused.
  struct Marker {
    Point point;
    SharedEvent event;
  };
  Marker Mark(Links links = {}, decltype(objects::EnqueueMarker)* enqueue =
                                    objects::EnqueueMarker);
  // Waits for all commands so far. None may be held back.
  void Finish();
  // Before a command that a user event will hold back, whose `placeholder` this
  // adds to: lets FinishUpToGate wait for the commands so far.
  void MarkBeforeGate(Links& placeholder);
  // At the program's last release: arranges to hear when the work is done.
  // Returns the marker, if one was needed.
  SharedEvent Close();

  // Keeps the driver's queue until its commands are no longer held back.
  void PutOffRelease();

  // After that release. Ends the work if nothing else will.
  void NoteReleased();
  // The first of Close's markers that is still to report, if any.
  Point Closing() const;

  // Whether unfinished commands come before a gate, and a wait for them.
  bool CanFinishUpToGate() const { return MarkerBeforeGate().event != nullptr; }
  void FinishUpToGate();

  // Has the command keep its event, until it ends or is no longer held back.
  // Call the result once the command is submitted.
  [[nodiscard]] std::function<void(SharedEvent)> KeepEvent(Links& command);
  SharedEvent EventOf(Point command) const;
  // An event keeps its command's objects in some drivers. So this lets go of
  // those up to `last`, but for commands held back, which keep them anyway.
  void DropEvents(std::uint64_t last = Point::kLastNumber);

  // Where the last kernel or read was enqueued. Only with stacks.
  struct Site {
    Point command;
    const char* call = nullptr;
    std::string kernel;
    report::StackId stack = report::kNoStack;
  };
  Site last_site ABSL_GUARDED_BY(locks::sites);

  Relaxed<std::uint64_t> last_result;    // The last kernel or read.
  Relaxed<std::uint64_t> last_with_use;  // Of host memory, SVM or USM.
  // The last command that the program itself has waited for, and the last that
  // it has arranged to hear of.
  platform::Watermark last_awaited, last_called_back;
  platform::Watermark last_waiting_outside;
  // The program's events and command buffers, which keep it in most drivers.
  platform::Tally<std::uint32_t> keepers;

 private:
  class Keeper;
  struct LateRelease;
  struct Cancelled;
  enum class Kept : std::uint8_t { kOfCommand, kOfHeldCommand, kMarker };
  using EventKey = std::pair<Kept, std::uint64_t>;

  Queue() : Lane(true) {}
  objects::WeakRef Weak() const { return {record_(), generation_()}; }
  bool IsOver() const;
  Marker MarkerBeforeGate() const;
  void Store(EventKey key, SharedEvent event);
  // The first event from `first` to `last`, with its point.
  Marker Extract(EventKey first, EventKey last);
  void ListenToGateMarkers(bool can_listen);
  void Listen(const Marker& marker);
  void Unlisten(Point marker);

  std::atomic<bool> being_attached_ = true;  // Publishes the next six.
  Relaxed<Record*> record_;
  Relaxed<std::uint32_t> generation_;
  Relaxed<cl_command_queue> handle_;
  Relaxed<cl_device_id> device_;
  Relaxed<bool> on_device_;
  Relaxed<std::uint8_t> driver_;

  platform::Watermark closed_, last_gate_marker_;
  std::atomic<bool> keeps_events_ = false;
  std::map<EventKey, SharedEvent> kept_ ABSL_GUARDED_BY(locks::queues);
  std::set<Point> closing_ ABSL_GUARDED_BY(locks::queues);
};

// Null unless the point is a command's.
inline Queue* QueueOf(Point point) {
  return point.lane() > kHostLane ? &static_cast<Queue&>(LaneOf(point))
                                  : nullptr;
}

// Null unless the queue is one that the layer follows.
inline Queue* QueueOf(const Record* queue) {
  Queue* const found =
      queue != nullptr ? QueueOf(queue->point.load()) : nullptr;
  return found != nullptr && found->Serves(*queue) ? found : nullptr;
}

// The host queues that are open, or that still have work.
std::vector<Queue*> AllQueues();

template <class Predicate>
bool AnyQueue(Predicate predicate) {
  return std::ranges::any_of(AllQueues(), [&](Queue* queue) {
    return std::invoke(predicate, *queue);
  });
}

[[gnu::noinline]] void NoteUseSlowly(Record& object, Point command);

// The object is in use until that command has ended.
inline void NoteUse(Record& object, Point command) {
  Point last = object.point.load(std::memory_order_relaxed);
  if (last.lane() != command.lane() || last > command ||
      !object.point.compare_exchange_strong(last, command)) [[unlikely]] {
    NoteUseSlowly(object, command);
  }
}

// DropEvents, for every queue.
void DropAllEvents();

// Whether a command that is not known to have ended may keep the object.
bool MayBeInUse(const Record& object);

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_QUEUE_H_
