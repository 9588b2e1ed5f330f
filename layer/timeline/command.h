// Follows one enqueue from before the driver's call until after it, and gives
// the timeline its point. A plain launch allocates nothing and takes no lock.

#ifndef CLGUARD_LAYER_TIMELINE_COMMAND_H_
#define CLGUARD_LAYER_TIMELINE_COMMAND_H_

#include <array>
#include <optional>
#include <span>

#include "layer/objects/blocks.h"
#include "layer/timeline/events.h"
#include "layer/timeline/host_uses.h"

namespace clguard::timeline {

class Command {
 public:
  // `event` is the program's out-parameter. Handles have passed their checks.
  Command(Record* queue, cl_event* event, bool blocking)
      : record_(queue),
        queue_(QueueOf(queue)),
        event_(event),
        blocking_(blocking) {}
  ~Command() {
    if (more_ != nullptr) [[unlikely]] {
      Discard();
    }
  }
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  void Follows(std::span<const cl_event> wait_list);
  // A marker or a barrier. Call after Follows.
  void Orders(bool is_barrier);

  void Uses(Record* object) {
    if (object == nullptr) return;
    if (used_count_ == used_.size() || object->Has(objects::kHasHostSide))
        [[unlikely]] {
      return UsesSlowly(*object);
    }
    used_[used_count_++] = object;
  }
  // It reads or writes there. Returns whether NeedsHost should follow.
  bool Touches(const void* pointer);
  void NeedsHost(HostRole role, const HostRegion& region);
  // A kernel gets this word, which may point into the program's memory.
  void MayUse(const void* pointer, std::uintptr_t native_kernel = 0);
  // It may use any allocation, through pointers that the layer does not see.
  void MayUseAnyAllocation();
  // It may write to the program's memory, and the layer cannot tell where.
  void WritesAnywhere() {
    if (objects::GuardsHostMemory()) NeedsHost(HostRole::kAnywhere, {});
  }
  // It waits for something other than an event, such as a semaphore.
  void WaitsForOutside() { waits_outside_ = true; }
  // The program can see it run by other means than OpenCL's.
  void TellsOutside() { AllMayHaveEnded(); }
  // Both: while it runs, it and the host can use the same memory.
  void TalksWithHost() {
    WaitsForOutside();
    TellsOutside();
  }
  // A kernel or a read, as opposed to what only prepares for one.
  void HasResults() { has_results_ = true; }
  // It is a write to a memory object.
  void Uploads() { uploads_ = true; }
  // The driver must not be asked for an event that the program did not want.
  void AddsNoEvent() { may_add_event_ = false; }

  // Call after those above, just before the driver. Returns what to pass to it
  // as the event.
  cl_event* Begin() {
    if (event_ != nullptr) search_.emplace(objects::Type::kEvent, record_);
    if (queue_ == nullptr) return event_;
    cl_event* const event =
        more_ != nullptr || queue_->HeldBack() ? BeginSlowly() : event_;
    seen_ = queue_->submitted();
    return event;
  }

  // A point that is held back for as long as the command would be.
  Point Blocker() const;

  // The driver accepted the command, from the program's `call`.
  Point Commit(const char* call) {
    Point point;
    if (queue_ != nullptr) [[likely]] {
      point = more_ != nullptr ? SubmitSlowly(call) : Submit(*queue_, seen_);
      for (std::size_t i = 0; i < used_count_; ++i) NoteUse(*used_[i], point);
      if (has_results_) queue_->last_result.Set(point.number());
      if (waits_outside_) queue_->last_waiting_outside.Raise(point.number());
    }
    if (event_ != nullptr || blocking_ || more_ != nullptr || !point) {
      Conclude(point);
    }
    return point;
  }

 private:
  struct More;

  // Runs `change` on what only some commands have, unless memory runs out.
  template <class Change>
  void WithMore(Change change);
  bool Outlasts() const;
  void UsesSlowly(Record& object);
  cl_event* BeginSlowly();
  Point SubmitSlowly(const char* call);
  void Conclude(Point point);
  void Discard();

  Record* const record_;
  Queue* const queue_;  // Null for a queue that the layer does not know.
  cl_event* const event_;
  More* more_ = nullptr;
  std::uint64_t seen_ = 0;
  std::uint8_t used_count_ = 0;
  const bool blocking_;
  bool has_wait_list_ = false;
  bool waits_outside_ = false;
  bool has_results_ = false;
  bool uploads_ = false;
  bool may_add_event_ = true;
  std::array<Record*, 16> used_;
  std::optional<objects::BlockSearch> search_;
};

// Whether a command that uses the allocation is unfinished. May ask the driver
// for a status, which on some flushes the queue.
enum class InUse : std::uint8_t { kNo, kPerhaps, kYes };
InUse IsInUse(const Record& allocation);

// The driver is about to free one, for commands that may use any.
void NoteAllocationGoing();

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_COMMAND_H_
