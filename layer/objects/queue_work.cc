#include "layer/objects/queue_work.h"

#include <algorithm>
#include <iterator>

#include "layer/platform/lock.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;
using platform::Lock;

constexpr std::size_t kFirstReap = 32;

// Guarded by Lock::kQueues.
std::vector<std::shared_ptr<QueueWork>>& Queues() {
  static auto* const queues = new std::vector<std::shared_ptr<QueueWork>>;
  return *queues;
}

}  // namespace

QueueWork::QueueWork(cl_command_queue handle, cl_device_id device,
                     cl_command_queue_properties properties)
    : handle_(handle),
      device_(device),
      on_device_((properties & CL_QUEUE_ON_DEVICE) != 0) {
  in_order_.Set((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0);
}

void QueueWork::Attach(Record& record) {
  driver_.Set(record.driver());
  record_.Set(&record);
  generation_.Set(record.generation());
  // A device queue can be neither flushed nor finished.
  if (on_device_) return;
  report::Attempt([&] {
    // This also prunes the list, and frees what released queues were using.
    for (const auto& other : AllQueues()) other->Reap(Certainty::kKnown);
    const Guard guard(Lock::kQueues);
    if (!listed_) Queues().push_back(shared_from_this());
    listed_ = true;
  });
}

Hold QueueWork::HoldQueue() const {
  WeakRef queue;
  queue.record = record_();
  queue.generation = generation_();
  return Hold(queue);
}

bool QueueWork::IsHeld() const {
  const Record& record = *record_();
  return record.Load().Referenced() && record.generation() == generation_();
}

bool QueueWork::IsOver() const { return !IsHeld() && !Closing() && !tracking_; }

void QueueWork::NoteFinished(std::uint64_t count) {
  flushed_.Raise(count);
  finished_.Raise(count);
  Reap(Certainty::kKnown);
}

void QueueWork::NoteComplete(std::uint64_t count) {
  awaited_.Raise(count);
  if (in_order_()) NoteFinished(count);
}

// Entries are examined outside the lock, since that calls the driver.
std::vector<Pending> QueueWork::TakePending() {
  const Guard guard(Lock::kQueues);
  return std::exchange(pending_, {});
}

void QueueWork::PutBack(std::vector<Pending> entries) {
  report::Attempt([&] {
    const Guard guard(Lock::kQueues);
    entries.reserve(entries.size() + pending_.size());
    std::move(pending_.begin(), pending_.end(), std::back_inserter(entries));
    pending_.swap(entries);
    tracking_ = !pending_.empty();
    next_reap_ = pending_.size() * 2;
  });
}

void QueueWork::AddPending(Pending pending) {
  bool due = false;
  report::Attempt([&] {
    const Guard guard(Lock::kQueues);
    pending_.push_back(std::move(pending));
    tracking_ = true;
    due = pending_.size() > std::max(next_reap_, kFirstReap);
  });
  if (due) Reap(Certainty::kAsk);
}

void QueueWork::Reap(Certainty certainty) {
  if (!tracking_) return;
  std::vector<Pending> entries = TakePending();
  std::erase_if(entries, [&](const Pending& entry) {
    if (IsDone(entry.number)) return true;
    if (certainty != Certainty::kAsk || entry.event.get() == nullptr) {
      return false;
    }
    return EventStatus(entry.event.get()) <= CL_COMPLETE;
  });
  PutBack(std::move(entries));
}

void QueueWork::ForEachPending(absl::FunctionRef<void(const Pending&)> visit) {
  const Guard guard(Lock::kQueues);
  for (const Pending& entry : pending_) {
    if (!IsDone(entry.number)) visit(entry);
  }
}

std::uint64_t QueueWork::FirstGated() const {
  std::uint64_t first = UINT64_MAX;
  const Guard guard(Lock::kQueues);
  for (const Gate& gate : gates_) first = std::min(first, gate.from);
  return first;
}

bool QueueWork::IsGated(std::uint64_t number) const {
  return Gated() && number >= FirstGated();
}

bool QueueWork::HasPendingBeforeGate() {
  const std::uint64_t first_gated = FirstGated();
  bool found = false;
  ForEachPending([&](const Pending& entry) {
    found |= entry.number < first_gated && entry.event.get() != nullptr;
  });
  return found;
}

bool QueueWork::AddGate(Record& user_event, std::uint64_t from) {
  user_event.Mark(kAwaited);
  Gate gate{Hold(&user_event), HoldQueue(), from};
  const Guard guard(Lock::kQueues);
  // Settle() sets the flag before it takes this lock.
  if (!gate.user_event || user_event.Has(kSettled) ||
      std::any_of(gates_.begin(), gates_.end(), [&](const Gate& known) {
        return known.user_event.get() == &user_event;
      })) {
    return false;
  }
  gates_.push_back(std::move(gate));
  gated_ = true;
  return true;
}

void QueueWork::RemoveGate(const Record& user_event) {
  Gate removed{};
  const Guard guard(Lock::kQueues);
  const auto found = std::find_if(
      gates_.begin(), gates_.end(),
      [&](const Gate& gate) { return gate.user_event.get() == &user_event; });
  if (found == gates_.end()) return;
  removed = std::move(*found);
  gates_.erase(found);
  gated_ = !gates_.empty();
}

std::vector<Hold> QueueWork::GatesBefore(std::uint64_t number) const {
  std::vector<Hold> events;
  if (!Gated()) return events;
  report::Attempt([&] {
    const Guard guard(Lock::kQueues);
    events.reserve(gates_.size());
    for (const Gate& gate : gates_) {
      if (gate.from > number) continue;
      if (Hold event{gate.user_event.get()}) events.push_back(std::move(event));
    }
  });
  return events;
}

void QueueWork::Flush() {
  const std::uint64_t count = enqueued();
  if (!Unflushed() || (driver().synchronous && Gated())) return;
  if (next.clFlush(handle_) != CL_SUCCESS) return;
  driver().synchronous ? NoteFinished(count) : NoteFlushed(count);
}

void QueueWork::AddMarker() {
  if (!Busy() || Gated()) return;
  const std::uint64_t count = enqueued();
  if (cl_event marker = EnqueueMarker(handle_, driver())) {
    AddPending({count, TrackedEvent(marker), {}, {}, false, true});
  }
}

void QueueWork::WaitForUngated() {
  const std::uint64_t first_gated = FirstGated();
  std::vector<Pending> entries = TakePending();
  const auto gated =
      std::partition(entries.begin(), entries.end(), [&](const Pending& entry) {
        return entry.number < first_gated && entry.event.get() != nullptr;
      });
  std::vector<Pending> rest(std::make_move_iterator(gated),
                            std::make_move_iterator(entries.end()));
  entries.erase(gated, entries.end());
  PutBack(std::move(rest));

  for (const Pending& entry : entries) {
    cl_event event = entry.event.get();
    if (!IsDone(entry.number)) next.clWaitForEvents(1, &event);
    if (entry.is_marker) NoteFinished(entry.number);
  }
}

void QueueWork::Close() {
  const std::uint64_t count = enqueued();
  if (!Busy() || count <= closed_() || Gated() || driver().synchronous ||
      driver().version < 110) {
    return Flush();
  }
  // The layer keeps no reference to the marker: that would keep the queue and
  // its context until the program's next call, and there may be none.
  struct Waiter {
    static void CL_CALLBACK OnDone(cl_event, cl_int, void* data) {
      const std::unique_ptr<Waiter> self(static_cast<Waiter*>(data));
      self->work->finished_.Raise(self->count);
      --self->work->closing_;
    }

    std::shared_ptr<QueueWork> work;
    std::uint64_t count;
  };
  auto* const waiter =
      new (std::nothrow) Waiter{weak_from_this().lock(), count};
  const TrackedEvent marker(EnqueueMarker(handle_, driver()));
  ++closing_;
  if (waiter != nullptr && marker.get() != nullptr &&
      next.clSetEventCallback(marker.get(), CL_COMPLETE, Waiter::OnDone,
                              waiter) == CL_SUCCESS) {
    closed_.Raise(count);
  } else {
    --closing_;
    delete waiter;
  }
  next.clFlush(handle_);
  NoteFlushed(count);
}

bool QueueWork::NeedsRealRelease() const {
  const Record& record = *record_();
  return driver().release_may_wait && Busy() && !Gated() &&
         !record.Load().borrowed && !record.Has(kHasChildren);
}

void QueueWork::Abandon() {
  Close();
  Reap(Certainty::kAsk);
  std::vector<Pending> entries = TakePending();
  for (Pending& entry : entries) entry.event = {};
  // With no marker to come, nothing would ever end them.
  if (!Closing()) entries.clear();
  PutBack(std::move(entries));
}

void QueueWork::Clear() {
  finished_.Raise(enqueued());
  Reap(Certainty::kKnown);
  std::vector<Gate> gates;
  const Guard guard(Lock::kQueues);
  gates.swap(gates_);
  gated_ = false;
}

std::vector<std::shared_ptr<QueueWork>> AllQueues() {
  const Guard guard(Lock::kQueues);
  std::erase_if(Queues(), [](const std::shared_ptr<QueueWork>& work) {
    work->listed_ = !work->IsOver();
    return !work->listed_;
  });
  return Queues();
}

bool AnyQueueBusy(const Record* context) {
  const Guard guard(Lock::kQueues);
  return std::any_of(Queues().begin(), Queues().end(), [&](const auto& work) {
    return work->Busy() && !work->IsOver() &&
           work->record_()->context() == context;
  });
}

void Settle(Record& user_event) {
  user_event.Mark(kSettled);
  if (!user_event.Has(kAwaited)) return;
  report::Attempt([&] {
    for (const auto& work : AllQueues()) {
      // A queue that only the gate was keeping gets its release now.
      const Hold queue = work->HoldQueue();
      work->RemoveGate(user_event);
      if (queue && queue->Load().count == 0) work->Close();
    }
  });
}

}  // namespace clguard::objects
