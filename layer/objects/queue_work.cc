#include "layer/objects/queue_work.h"

#include <algorithm>

#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;

// A program may learn in ways that the layer cannot follow that its commands
// are done. Past this many entries, a queue forgets its oldest.
constexpr std::size_t kMostPending = 65536;

constinit std::atomic<std::uint64_t> work_count = 0;
constinit std::uint64_t next_to_reuse ABSL_GUARDED_BY(locks::queues) = 0;

Ticket MakeTicket(std::uint64_t queue, std::uint64_t number) {
  return {queue & ((1 << 20) - 1), number & ((std::uint64_t{1} << 44) - 1)};
}

QueueWork& WorkAt(std::uint64_t index) { return *WorkOf(MakeTicket(index, 0)); }

}  // namespace

QueueWork& QueueWork::Take() {
  const Guard guard(locks::queues);
  // Looking at a few each time keeps the list under twice what is in use.
  for (int tries = 0; tries < 3 && work_count != 0; ++tries) {
    QueueWork& work = WorkAt(1 + next_to_reuse++ % work_count);
    if (work.IsOver() && work.events() == 0) {
      work.being_attached_ = true;
      work.record_.Set(nullptr);
      return work;
    }
  }
  const std::uint64_t index = work_count + 1;
  if (MakeTicket(index, 0).queue == 0) throw std::bad_alloc();
  auto& piece = queue_internal::works[index / 1024];
  if (piece == nullptr) piece = new queue_internal::Piece();
  (*piece)[index % 1024] = new QueueWork(index);
  return WorkAt(++work_count);
}

void QueueWork::Attach(Record* queue, cl_device_id device,
                       cl_command_queue_properties properties) {
  // The driver may have handed out a queue that has its QueueWork already.
  if (queue != nullptr && queue->ticket().queue == index_) {
    handle_.Set(HandleOf<cl_command_queue>(*queue));
    device_.Set(device);
    on_device_.Set((properties & CL_QUEUE_ON_DEVICE) != 0);
    in_order_.Set((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0);
    driver_.Set(queue->driver());
    finished_.Raise(enqueued());
    generation_.Set(queue->generation());
    record_.Set(queue);
  }
  being_attached_ = false;
}

WeakRef QueueWork::WeakQueue() const {
  WeakRef queue;
  queue.record = record_();
  queue.generation = generation_();
  return queue;
}

Record* QueueWork::queue() const {
  Record* const record = being_attached_ ? nullptr : WeakQueue().get();
  return record && record->Load().life == Life::kHeld ? record : nullptr;
}

bool QueueWork::IsOver() const {
  return !being_attached_ && queue() == nullptr && !Closing() && !HasPending();
}

Ticket QueueWork::TicketOf(std::uint64_t number) const {
  return MakeTicket(index_, number);
}

void QueueWork::AddPending(std::uint64_t number, Pending pending) {
  Entries::node_type oldest;
  report::IgnoringOom([&] {
    const Guard guard(locks::queues);
    if (pending.event.get()) first_event_ = std::min(first_event_, number);
    pending_.try_emplace(pending_.end(), number, std::move(pending));
    has_pending_ = true;
    if (pending_.size() > kMostPending &&
        pending_.begin()->first < first_stalled()) {
      oldest = pending_.extract(pending_.begin());
    }
  });
  // Another thread's wait may have covered it already.
  if (IsDone(number)) NoteFinished(number);
}

void QueueWork::ForEachPending(
    absl::FunctionRef<void(std::uint64_t, const Pending&)> visit) {
  const Guard guard(locks::queues);
  for (const auto& [number, entry] : pending_) visit(number, entry);
}

TrackedEvent QueueWork::TakeEvent(std::uint64_t number) {
  const Guard guard(locks::queues);
  const auto found = pending_.find(number);
  return found != pending_.end() ? std::move(found->second.event)
                                 : TrackedEvent();
}

void QueueWork::ReturnEvent(std::uint64_t number, TrackedEvent event) {
  const Guard guard(locks::queues);
  const auto found = pending_.find(number);
  if (found == pending_.end()) return;
  found->second.event = std::move(event);
  first_event_ = std::min(first_event_, number);
}

void QueueWork::DropEvents(std::uint64_t number) {
  while (HasPending()) {
    TrackedEvent dropped;
    const Guard guard(locks::queues);
    const auto entry = pending_.lower_bound(first_event_);
    if (entry == pending_.end() || entry->first > number ||
        entry->first >= first_stalled()) {
      return;
    }
    dropped = std::move(entry->second.event);
    first_event_ = entry->first + 1;
  }
}

// The entries die outside the lock, since that may call the driver.
QueueWork::Entries QueueWork::TakeDone(Completion completion) {
  flushed_.Raise(completion.covers);
  finished_.Raise(completion.covers);
  Entries done;
  if (!HasPending()) return done;
  const Guard guard(locks::queues);
  while (!pending_.empty() && IsDone(pending_.begin()->first)) {
    done.insert(done.end(), pending_.extract(pending_.begin()));
  }
  done.insert(pending_.extract(completion.ticket.number));
  has_pending_ = !pending_.empty();
  return done;
}

void QueueWork::NoteFinished(std::uint64_t count) {
  NoteDone({TicketOf(count), count});
}

void QueueWork::Flush() {
  const std::uint64_t count = enqueued();
  if (on_device() || (driver().synchronous && Stalled())) return;
  if (own.clFlush(handle()) != CL_SUCCESS) return;
  driver().synchronous ? NoteFinished(count) : NoteFlushed(count);
}

void QueueWork::Close() {
  const std::uint64_t count = enqueued();
  DropEvents(count);
  if (!Busy() || count <= closed_() || Stalled()) return;
  // The layer keeps no reference to the marker: that would keep the queue and
  // its context until the program's next call, and there may be none.
  const auto on_done = [](cl_event, cl_int, void* data) {
    const std::unique_ptr<Ticket> last(static_cast<Ticket*>(data));
    QueueWork* const work = platform::IsDetaching() ? nullptr : WorkOf(*last);
    if (work == nullptr) return;
    work->NoteFinished(last->number);
    --work->closing_;
  };
  const TrackedEvent marker(driver().synchronous || driver().version < 110
                                ? nullptr
                                : EnqueueMarker(handle(), driver()));
  auto* const last = new (std::nothrow) Ticket(TicketOf(count));
  ++closing_;
  if (last != nullptr && marker.get() != nullptr &&
      own.clSetEventCallback(marker.get(), CL_COMPLETE, on_done, last) ==
          CL_SUCCESS) {
    return closed_.Raise(count);
  }
  --closing_;
  delete last;
}

void NoteDone(Completion completion) {
  const Learning learning;
  absl::InlinedVector<Completion, 4> due = {completion};
  while (!due.empty()) {
    const Completion each = due.back();
    due.pop_back();
    QueueWork* const work = WorkOf(each.ticket);
    if (work == nullptr) continue;
    for (const auto& [number, entry] : work->TakeDone(each)) {
      const auto& more = entry.waits_for;
      report::IgnoringOom(
          [&] { due.insert(due.end(), more.begin(), more.end()); });
    }
  }
}

std::vector<QueueWork*> AllQueues() {
  std::vector<QueueWork*> all;
  for (std::uint64_t index = 1; index <= work_count; ++index) {
    QueueWork& work = WorkAt(index);
    if ((work.queue() != nullptr && !work.on_device()) || work.Closing()) {
      all.push_back(&work);
    }
  }
  return all;
}

}  // namespace clguard::objects
