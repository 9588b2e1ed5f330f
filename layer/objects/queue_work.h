// What a queue still has to do, as far as the layer can know without waiting.
//
// Commands are numbered from 1 as they are enqueued, and most leave no other
// trace. Those that matter on their own are kept as Pending entries. The
// counters are atomic; the lists are guarded by Lock::kQueues.

#ifndef CLGUARD_LAYER_OBJECTS_QUEUE_WORK_H_
#define CLGUARD_LAYER_OBJECTS_QUEUE_WORK_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"

namespace clguard::objects {

// A number that only goes up.
class Watermark {
 public:
  std::uint64_t operator()() const { return value_.load(); }
  void Raise(std::uint64_t to) {
    std::uint64_t seen = value_.load(std::memory_order_relaxed);
    while (seen < to && !value_.compare_exchange_weak(seen, to)) {
    }
  }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

// An event that the layer may query: the program's, or one of its own.
class TrackedEvent {
 public:
  TrackedEvent() = default;
  explicit TrackedEvent(cl_event own) : own_(own) {}
  explicit TrackedEvent(Hold programs) : programs_(std::move(programs)) {}

  cl_event get() const {
    return programs_ ? HandleOf<cl_event>(*programs_) : own_.get();
  }

 private:
  struct Releaser {
    void operator()(cl_event event) const { next.clReleaseEvent(event); }
  };
  std::unique_ptr<_cl_event, Releaser> own_;
  Hold programs_;
};

// A command that touches the host's memory or an allocation, or that a user
// event holds back.
struct Pending {
  std::uint64_t number = 0;
  TrackedEvent event;  // Empty once the queue is released.
  absl::InlinedVector<const void*, 2> host_memory;
  absl::InlinedVector<Hold, 2> allocations;
  // It names a held-back event in its wait list, so it fails if that does.
  bool fails_with_gate = false;
  bool is_marker = false;  // The layer's own, after all commands to `number`.
};

class QueueWork : public std::enable_shared_from_this<QueueWork> {
 public:
  QueueWork(cl_command_queue handle, cl_device_id device,
            cl_command_queue_properties properties);

  // Makes the queue visible to AllQueues(), until it is released and done.
  void Attach(Record& record);

  cl_command_queue handle() const { return handle_; }
  cl_device_id device() const { return device_; }
  const Driver& driver() const { return DriverAt(driver_()); }
  // Empty if the layer has released the queue.
  Hold HoldQueue() const;
  bool IsHeld() const;

  std::uint64_t enqueued() const { return enqueued_.load(); }
  bool Busy() const { return finished_() < enqueued(); }
  std::uint64_t Unfinished() const {
    const std::uint64_t finished = finished_();
    return enqueued() - finished;
  }
  bool Unflushed() const { return flushed_() < enqueued(); }
  bool IsDone(std::uint64_t number) const { return number <= finished_(); }
  // Released, and its last marker has not completed.
  bool Closing() const { return closing_ != 0; }
  // The number of the last kernel or read.
  std::uint64_t last_result() const { return last_result_(); }
  // Whether the program itself has waited for that command, or arranged to.
  bool IsAwaited(std::uint64_t number) const { return number <= awaited_(); }

  // Numbers a command that the driver has accepted.
  std::uint64_t AddCommand(bool has_results) {
    const std::uint64_t number = ++enqueued_;
    if (has_results) last_result_.Set(number);
    return number;
  }
  void AddPending(Pending pending);

  // What the program's calls reveal about the first `count` commands.
  void NoteFlushed(std::uint64_t count) { flushed_.Raise(count); }
  void NoteAwaited(std::uint64_t count) { awaited_.Raise(count); }
  void NoteFinished(std::uint64_t count);
  // The last of them is complete, which says no more on an out-of-order queue.
  void NoteComplete(std::uint64_t count);
  void SetInOrder(bool in_order) { in_order_.Set(in_order); }

  // Forgets the entries that are done. kAsk queries those not known to be.
  enum class Certainty : std::uint8_t { kKnown, kAsk };
  void Reap(Certainty certainty);
  // Visits under the lock.
  void ForEachPending(absl::FunctionRef<void(const Pending&)> visit);

  // Gates: unset user events that hold back the commands from some number on.
  bool Gated() const { return gated_.load(); }
  bool IsGated(std::uint64_t number) const;
  bool HasPendingBeforeGate();
  // Returns false if it was there already, or is set.
  bool AddGate(Record& user_event, std::uint64_t from);
  void RemoveGate(const Record& user_event);
  std::vector<Hold> GatesBefore(std::uint64_t number) const;

  // The caller of the rest has a reference to the queue.

  // Flushes if there is reason to, and if that cannot block for ever.
  void Flush();
  // Marks the end of the commands so far, unless they are gated or done.
  void AddMarker();
  // Blocks until the marked and tracked commands are done, gated ones aside.
  void WaitForUngated();

  // At the program's last release: arranges to hear when the work is done.
  void Close();
  // Whether the program may rely on the driver seeing its last release now.
  [[gnu::noinline]] bool NeedsRealRelease() const;
  // Before the layer's last release. Its events would keep the queue alive.
  void Abandon();
  // Lets go of everything, done or not.
  void Clear();

 private:
  struct Gate {
    Hold user_event;
    Hold queue;  // Releasing a gated queue hangs some drivers.
    std::uint64_t from;
  };
  friend std::vector<std::shared_ptr<QueueWork>> AllQueues();
  friend bool AnyQueueBusy(const Record* context);

  std::uint64_t FirstGated() const;
  bool IsOver() const;
  std::vector<Pending> TakePending();
  void PutBack(std::vector<Pending> entries);

  const cl_command_queue handle_;
  const cl_device_id device_;
  const bool on_device_;
  Relaxed<bool> in_order_;
  Relaxed<std::uint8_t> driver_;
  Relaxed<Record*> record_;
  Relaxed<std::uint32_t> generation_;

  std::atomic<std::uint64_t> enqueued_ = 0;
  Relaxed<std::uint64_t> last_result_;
  Watermark flushed_, finished_, awaited_, closed_;
  std::atomic<int> closing_ = 0;
  std::atomic<bool> gated_ = false;
  std::atomic<bool> tracking_ = false;  // Whether `pending_` has entries.

  std::vector<Pending> pending_;
  std::size_t next_reap_ = 0;
  std::vector<Gate> gates_;
  bool listed_ = false;
};

struct QueueDetails : Details {
  explicit QueueDetails(std::shared_ptr<QueueWork> queue)
      : work(std::move(queue)) {}
  std::shared_ptr<QueueWork> work;
};

inline QueueWork& WorkOf(const Record& queue) {
  return *queue.details<QueueDetails>()->work;
}

// The queue of an event that the program has a reference to, or null.
inline QueueWork* WorkOfEvent(const Record& event) {
  return event.type() == Type::kEvent && event.Has(kHoldsParent) &&
                 event.parent()->type() == Type::kQueue
             ? &WorkOf(*event.parent())
             : nullptr;
}

inline bool IsUnsetUserEvent(const Record& event) {
  return event.type() == Type::kUserEvent && !event.Has(kSettled);
}

// The host queues that the layer has, or that still have work.
std::vector<std::shared_ptr<QueueWork>> AllQueues();

bool AnyQueueBusy(const Record* context);

// After the driver has taken a user event's status.
void Settle(Record& user_event);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_QUEUE_WORK_H_
