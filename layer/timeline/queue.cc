#include "layer/timeline/queue.h"

#include "layer/report/log.h"
#include "layer/timeline/late_hold.h"

namespace clguard::timeline {
namespace {

using objects::own;
using platform::Guard;

constinit std::atomic<Point::LaneId> next_to_reuse = 0;
constinit std::atomic<std::size_t> events_kept = 0;

// In order, it does a marker's job.
cl_event EnqueueNothing(cl_command_queue queue, const objects::Driver&) {
  struct Kernel {
    static void CL_CALLBACK Run(void*) {}
  };
  cl_event event = nullptr;
  own.clEnqueueNativeKernel(queue, Kernel::Run, nullptr, 0, 0, nullptr, nullptr,
                            0, nullptr, &event);
  return event;
}

}  // namespace

SharedEvent OwnEvent(cl_event event) {
  SharedEvent shared;
  report::IgnoringOom([&] {
    if (event != nullptr) shared = SharedEvent(event, own.clReleaseEvent);
  });
  return shared;
}

// Takes an event out of kept_ when its time is over: that of the point which
// has this use, or of a marker before that point.
class Queue::Keeper : public Use {
 public:
  Keeper(Queue& queue, Kept kind, Point marker = {})
      : queue_(queue), kind_(kind), marker_(marker) {}
  ~Keeper() override {
    if (marker_) return;
    Take(kind_);
    if (kind_ == Kept::kOfHeldCommand) Take(Kept::kOfCommand);
  }

  // After a failure both sorts matter more than before, and stay.
  void OnLetGo(bool may_fail) override {
    if (kind_ == Kept::kMarker) {
      if (marker_ && !may_fail) Take(kind_);
    } else if (SharedEvent event = Take(kind_); event && may_fail) {
      queue_.Store({Kept::kOfCommand, point().number()}, std::move(event));
    }
  }

 private:
  SharedEvent Take(Kept kind) {
    const EventKey key{kind, (marker_ ? marker_ : point()).number()};
    return queue_.Extract(key, key).event;
  }

  Queue& queue_;
  const Kept kind_;
  const Point marker_;
};

struct Queue::LateRelease : Use {
  LateRelease(Queue& of, Record* record) : queue(of), hold(record) {}
  ~LateRelease() override {
    hold = {};
    queue.NoteReleased();
  }

  Queue& queue;
  LateHold hold;
};

// On a driver that cancels all that follows a failed command, and then need not
// call back.
struct Queue::Cancelled : Use {
  void OnLetGo(bool may_fail) override {
    if (may_fail) QueueOf(point())->Unlisten(point());
  }
};

Queue& Queue::Take() {
  // Looking at a few each time keeps the list under twice what is in use.
  const Point::LaneId count = LastLane() - kHostLane;
  for (int tries = 0; tries < 3 && count != 0; ++tries) {
    Queue& queue = *QueueOf(Point(kHostLane + 1 + next_to_reuse++ % count, 0));
    const Guard guard(locks::queues);
    if (queue.IsOver() && queue.closing_.empty()) {
      queue.being_attached_ = true;
      queue.record_.Set(nullptr);
      return queue;
    }
  }
  std::unique_ptr<Queue> queue(new Queue);
  AddLane(*queue);
  return *queue.release();
}

void Queue::Attach(Record* queue, cl_device_id device,
                   cl_command_queue_properties properties) {
  // The driver may have handed out a queue that has its lane already.
  if (queue != nullptr && queue->point.load() == Tail()) {
    handle_.Set(HandleOf<cl_command_queue>(*queue));
    device_.Set(device);
    on_device_.Set((properties & CL_QUEUE_ON_DEVICE) != 0);
    SetInOrder((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0);
    driver_.Set(queue->driver());
    generation_.Set(queue->generation());
    record_.Set(queue);
  }
  being_attached_ = false;
}

bool Queue::IsOpen() const {
  const Record* const record = being_attached_ ? nullptr : Weak().get();
  return record != nullptr && record->Load().life == objects::Life::kHeld;
}

bool Queue::IsOver() const {
  if (being_attached_ || IsOpen() || Busy() || keepers() != 0) return false;
  const Record* const record = Weak().get();
  return record == nullptr || !record->Has(objects::kKeptByDriver) ||
         record->Load().life != objects::Life::kReleased;
}

void Queue::Flush() {
  const Point last = Tail();
  if (on_device() || FlushWouldBlock()) return;
  if (own.clFlush(handle()) != CL_SUCCESS) return;
  NoteFlushed(last.number());
  if (driver().synchronous) NoteFinished(last);
}

void Queue::NoteFinished(Point last) {
  driver().synchronous&& Broken() ? AllMayHaveEnded()
                                  : Observe(last, Evidence::kFinished);
}

void Queue::NoteMayHaveFinished(Point last) const {
  WaitsForOthers() || WaitsForOutside() || Broken()
      ? AllMayHaveEnded()
      : Observe(last, Evidence::kMayHaveEnded);
}

Queue::Marker Queue::Mark(Links links,
                          decltype(objects::EnqueueMarker)* enqueue) {
  const std::uint64_t seen = submitted();
  SharedEvent event = OwnEvent(enqueue(handle(), driver()));
  if (event == nullptr) return {};
  links.follows_all = true;
  return {Submit(*this, seen, links), std::move(event)};
}

void Queue::Finish() {
  // Neither wait will do alone. One driver's clFinish skips flushed work, and
  // after a failure another's marker does not wait.
  const bool marks =
      !Broken() || driver().finish_returns_early || driver().synchronous;
  const Marker marker = marks ? Mark() : Marker();
  const Point last = Tail();
  if (cl_event event = marker.event.get(); event != nullptr && !Broken()) {
    own.clWaitForEvents(1, &event);
  }
  if (HeldBack()) return;  // By a callback, meanwhile.
  own.clFinish(handle());
  Observe(last, Evidence::kFinished);
}

void Queue::MarkBeforeGate(Links& placeholder) {
  // Out of order, a marker would wait for the earlier gates, and tell nothing.
  // And each costs the driver a link to every unfinished command.
  if (!Busy() ||
      (!in_order() && (HeldBack() || !HasEnded(At(last_gate_marker_())))))
    return;
  Links links;
  const auto keeper = std::make_shared<Keeper>(*this, Kept::kMarker);
  links.uses.push_back(keeper);
  const bool is_native = driver().marker_traps_failures && in_order();
  Marker marker = Mark(std::move(links),
                       is_native ? EnqueueNothing : objects::EnqueueMarker);
  if (marker.event == nullptr) return;
  last_gate_marker_.Raise(marker.point.number());
  Store({Kept::kMarker, marker.point.number()}, std::move(marker.event));
  placeholder.uses.push_back(
      std::make_shared<Keeper>(*this, Kept::kMarker, marker.point));
}

Queue::Marker Queue::MarkerBeforeGate() const {
  Marker marker;
  {
    const Guard guard(locks::queues);
    const auto first = kept_.lower_bound({Kept::kMarker, 0});
    if (first == kept_.end() || first->first.second >= first_held()) return {};
    marker = {At(first->first.second), first->second};
  }
  return marker;
}

void Queue::FinishUpToGate() {
  for (Marker marker; (marker = MarkerBeforeGate()).event != nullptr;) {
    cl_event event = marker.event.get();
    Observe(marker.point, EvidenceOf(own.clWaitForEvents(1, &event)));
    const EventKey key{Kept::kMarker, marker.point.number()};
    Extract(key, key);
  }
}

// The layer then keeps no reference to the marker: that would keep the queue
// and its context until the program's next call, and there may be none.
void Queue::Listen(const Marker& marker) {
  const auto on_done = [](cl_event, cl_int status, void* data) {
    const std::unique_ptr<Point> point(static_cast<Point*>(data));
    if (platform::IsDetaching()) return;
    const InCallback in_callback;
    Queue& queue = *QueueOf(*point);
    Observe(*point, EvidenceOf(status));
    queue.Unlisten(*point);
  };
  report::IgnoringOom([&] {
    auto point = std::make_unique<Point>(marker.point);
    {
      const Guard guard(locks::queues);
      closing_.insert(marker.point);
    }
    if (own.clSetEventCallback(marker.event.get(), CL_COMPLETE, on_done,
                               point.get()) == CL_SUCCESS) {
      std::ignore = point.release();
    } else {
      Unlisten(marker.point);
    }
  });
}

void Queue::Unlisten(Point marker) {
  {
    const Guard guard(locks::queues);
    closing_.erase(marker);
  }
  NoteReleased();
}

void Queue::ListenToGateMarkers(bool can_listen) {
  std::vector<Marker> markers;
  report::IgnoringOom([&] {
    const Guard guard(locks::queues);
    for (auto at = kept_.lower_bound({Kept::kMarker, 0}); at != kept_.end();
         ++at) {
      markers.push_back({At(at->first.second), at->second});
    }
  });
  for (const Marker& marker : markers) {
    const EventKey key{Kept::kMarker, marker.point.number()};
    const bool may_yet_fail =
        driver().frees_failed_events && IsHeldBack(marker.point);
    if (!may_yet_fail) Extract(key, key);
    if (can_listen && (Broken() || HeldBack())) Listen(marker);
  }
}

SharedEvent Queue::Close() {
  if (driver().synchronous && Broken() && !HeldBack()) Finish();
  DropEvents();
  const bool can_listen = !driver().synchronous && driver().version >= 110;
  ListenToGateMarkers(can_listen);
  if (!can_listen || !Busy() || submitted() <= closed_()) return nullptr;
  Links links;
  std::function<void(SharedEvent)> keep_event;
  if (driver().frees_failed_events && HeldBack()) {
    const bool has_room = report::IgnoringOom([&] {
      keep_event = KeepEvent(links);
      if (in_order()) links.uses.push_back(std::make_shared<Cancelled>());
    });
    if (!has_room) return nullptr;
  }
  const Marker marker = Mark(std::move(links));
  if (marker.event == nullptr) return nullptr;
  if (keep_event) keep_event(marker.event);
  closed_.Raise(marker.point.number());
  Listen(marker);
  return marker.event;
}

void Queue::PutOffRelease() {
  report::IgnoringOom([&] {
    Links links{.follows_all = true, .is_placeholder = true};
    links.uses.push_back(std::make_shared<LateRelease>(*this, Weak().get()));
    Submit(*this, submitted(), links);
  });
}

void Queue::NoteReleased() {
  const Point last = Tail();
  if (!IsOpen() && !Closing() && !HeldBack())
    Observe(last, Evidence::kFinished);
}

Point Queue::Closing() const {
  const Guard guard(locks::queues);
  return closing_.empty() ? Point() : *closing_.begin();
}

std::function<void(SharedEvent)> Queue::KeepEvent(Links& command) {
  const auto keeper = std::make_shared<Keeper>(*this, Kept::kOfHeldCommand);
  command.uses.push_back(keeper);
  return [this, keeper](SharedEvent event) {
    const Point point = keeper->point();
    const bool held = IsHeldBack(point);
    Store({held ? Kept::kOfHeldCommand : Kept::kOfCommand, point.number()},
          std::move(event));
    if (held && !IsHeldBack(point)) keeper->OnLetGo(true);
  };
}

SharedEvent Queue::EventOf(Point command) const {
  const Guard guard(locks::queues);
  const auto found = kept_.find({Kept::kOfCommand, command.number()});
  return found != kept_.end() ? found->second : nullptr;
}

void Queue::DropEvents(std::uint64_t last) {
  while (Extract({Kept::kOfCommand, 0}, {Kept::kOfCommand, last}).event) {
  }
}

void Queue::Store(EventKey key, SharedEvent event) {
  if (event == nullptr) return;
  report::IgnoringOom([&] {
    const Guard guard(locks::queues);
    kept_[key].swap(event);
    events_kept += event == nullptr;
    keeps_events_ = true;
  });
}

Queue::Marker Queue::Extract(EventKey first, EventKey last) {
  if (!keeps_events_) return {};
  const Guard guard(locks::queues);
  const auto found = kept_.lower_bound(first);
  if (found == kept_.end() || found->first > last) return {};
  Marker taken{At(found->first.second), std::move(found->second)};
  kept_.erase(found);
  --events_kept;
  keeps_events_ = !kept_.empty();
  return taken;
}

std::vector<Queue*> AllQueues() {
  std::vector<Queue*> all;
  for (Point::LaneId id = kHostLane + 1; id <= LastLane(); ++id) {
    Queue& queue = *QueueOf(Point(id, 0));
    if (!queue.on_device() && (queue.IsOpen() || queue.Busy())) {
      all.push_back(&queue);
    }
  }
  return all;
}

void DropAllEvents() {
  if (events_kept == 0) return;
  report::IgnoringOom([] {
    for (Queue* queue : AllQueues()) queue->DropEvents();
  });
}

void NoteUseSlowly(Record& object, Point command) {
  Point last = object.point;
  do {
    if (last.lane() == command.lane()) {
      if (last >= command) return;
    } else if (!HasEndedUpTo(last)) {
      object.Mark(objects::kOnSeveralLanes);
    }
  } while (!object.point.compare_exchange_weak(last, command));
}

bool MayBeInUse(const Record& object) {
  const Point last = object.point;
  const Queue* const queue = QueueOf(last);
  if (queue == nullptr) return false;
  const objects::Type type = object.type();
  if (type == objects::Type::kEvent) return !HasEnded(last);
  const bool follows_keepers =
      type == objects::Type::kContext || queue->Serves(object);
  if (!HasEndedUpTo(last) || (follows_keepers && queue->keepers() != 0)) {
    return true;
  }
  bool any_busy = false;
  if (object.Has(objects::kOnSeveralLanes)) {
    report::IgnoringOom([&] { any_busy = AnyQueue(&Queue::Busy); });
  }
  return any_busy;
}

}  // namespace clguard::timeline
