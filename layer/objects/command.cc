#include "layer/objects/command.h"

#include "layer/objects/allocations.h"
#include "layer/objects/standing.h"
#include "layer/report/log.h"

namespace clguard::objects {

std::vector<Hold> GatesOf(std::span<const cl_event> events) {
  std::vector<Hold> gates;
  report::Attempt([&] {
    for (cl_event handle : events) {
      Record* const event = Known(handle);
      if (event == nullptr) continue;
      if (IsUnsetUserEvent(*event)) {
        event->Mark(kAwaited);
        if (Hold hold{event}) gates.push_back(std::move(hold));
      } else if (QueueWork* work = WorkOfEvent(*event)) {
        work->NoteAwaited(event->payload());
        for (Hold& gate : work->GatesBefore(event->payload())) {
          gates.push_back(std::move(gate));
        }
      }
    }
  });
  return gates;
}

Command::Command(cl_command_queue queue, std::span<const cl_event> wait_list,
                 cl_event* event, bool blocking)
    : queue_(Known(queue)), event_(event), blocking_(blocking) {
  if (queue_ == nullptr) return;
  work_ = &WorkOf(*queue_);
  before_ = work_->enqueued();
  const bool observing = options.observing();
  // A command on a released queue needs the queue's release done again.
  revived_ = !observing && queue_->Load().count == 0;
  if (revived_) [[unlikely]] {
    Revive(*queue_);
  }
  if (blocking) blocked_queue_ = Hold(queue_);
  tracking_ = !observing && !blocking;
  if (!wait_list.empty()) AddGates(wait_list);
  // Some drivers free a failed command's event while still using it, unless
  // someone has a reference.
  if (tracking_ && work_->Gated()) pending();
}

Command::~Command() {
  for (const Hold& gate : new_gates_) work_->RemoveGate(*gate);
  if (revived_) Release(*queue_, Kind::kQueue);
}

void Command::AddGates(std::span<const cl_event> wait_list) {
  std::vector<Hold> gates = GatesOf(wait_list);
  if (gates.empty() || options.observing()) return;
  // What came before the gate can still be waited for.
  work_->AddMarker();
  if (tracking_) pending().fails_with_gate = true;
  report::Attempt([&] {
    new_gates_.reserve(gates.size());
    for (Hold& gate : gates) {
      if (work_->AddGate(*gate, before_ + 1)) {
        new_gates_.push_back(std::move(gate));
      }
    }
  });
}

void Command::Uses(Record* object) {
  if (object == nullptr) return;
  object->Mark(kUsed);
  if (!tracking_) return;
  if (object->Has(kHostBacked)) {
    Touches(object->details<HostDetails>()->pointer);
  } else if (Info(object->type()).kind == Kind::kAllocation) {
    report::Attempt([&] { pending().allocations.emplace_back(object); });
  }
}

void Command::Touches(const void* pointer) {
  if (!tracking_ || pointer == nullptr) return;
  if (Record* allocation = AllocationAt(pointer)) return Uses(allocation);
  report::Attempt([&] { pending().host_memory.push_back(pointer); });
}

cl_event* Command::EventParameter() {
  return event_ == nullptr && pending_ ? &own_event_ : event_;
}

std::vector<Hold> Command::Gates() const {
  return work_ ? work_->GatesBefore(UINT64_MAX) : std::vector<Hold>();
}

void Command::Commit() {
  new_gates_.clear();
  std::uint64_t number = 0;
  std::uint64_t covered = 0;
  if (work_ != nullptr) {
    number = work_->AddCommand(has_results_);
    // If another thread enqueued meanwhile, the driver's order is unknown.
    covered = number == before_ + 1 ? number : before_;
  }
  Record* event = nullptr;
  if (event_ != nullptr && *event_ != nullptr) {
    event = Register({Type::kEvent, *event_, queue_, 0, covered});
  }
  if (work_ == nullptr) return;
  if (blocking_) {
    work_->NoteFlushed(covered);
    work_->NoteComplete(covered);
  } else if (pending_ && (event != nullptr || own_event_ != nullptr)) {
    pending_->number = number;
    pending_->event =
        event != nullptr ? TrackedEvent(Hold(event)) : TrackedEvent(own_event_);
    work_->AddPending(std::move(*pending_));
  }
}

}  // namespace clguard::objects
