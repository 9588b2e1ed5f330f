#include "layer/objects/command.h"

#include "layer/objects/allocations.h"
#include "layer/objects/handle_status.h"
#include "layer/report/log.h"

namespace clguard::objects {

void NoteAwaited(Record& event) {
  if (IsUnsetUserEvent(event)) event.Mark(kAwaited);
  const Ticket ticket = event.ticket();
  if (QueueWork* work = WorkOf(ticket)) work->NoteAwaited(ticket.number);
}

void NoteComplete(Record& event) {
  if (event.type() != Type::kEvent) return;
  if (event.ticket().queue == 0) DoubtCommands();
  NoteAwaited(event);
  NoteDone(CompletionOf(event));
  if (!IsDone(event.ticket())) event.Mark(kDone);
}

void NoteStarted(const Record* event) {
  if (!AnyCertainCommand()) return;
  if (event != nullptr && event->type() == Type::kUserEvent) return;
  const QueueWork* const work = event ? WorkOf(event->ticket()) : nullptr;
  DoubtCommands(
      work == nullptr || work->WaitsForOthers()
          ? std::nullopt
          : std::optional(work->TicketOf(event->ticket().number - 1U)));
}

Command::Command(Record* queue, std::span<const cl_event> wait_list,
                 cl_event* event, bool blocking)
    : queue_(queue),
      work_(WorkOfQueue(queue)),
      event_(event),
      blocking_(blocking),
      waits_(!wait_list.empty()) {
  if (event != nullptr) search_.emplace(Type::kEvent, queue);
  if (work_ == nullptr) return;
  tracking_ = !blocking && MayAct();
  follows_all_ = work_->in_order();
  if (waits_) Follow(wait_list);
  before_ = work_->enqueued();
  needs_event_ = tracking_ && work_->Stalled();
}

void Command::Follow(std::span<const cl_event> wait_list) {
  report::IgnoringOom([&] {
    absl::InlinedVector<Record*, 4> stalled;
    for (cl_event handle : wait_list) {
      Record* const event = Known(handle);
      waits_outside_ |= event == nullptr;
      if (event == nullptr) continue;
      NoteAwaited(*event);
      if (IsStalled(*event)) stalled.push_back(event);
      const QueueWork* const other = WorkOf(event->ticket());
      // Behind a failed user event, some drivers leave a command for ever.
      waits_outside_ |= other != nullptr ? other->WaitsForOutside()
                                         : event->type() == Type::kUserEvent &&
                                               event->payload() != CL_COMPLETE;
      if (other && other->HasPending() && (other != work_ || !follows_all_)) {
        pending().waits_for.push_back(CompletionOf(*event));
      }
    }
    if (stalled.empty()) return;
    if (tracking_) pending().fails_with_user_event = true;
    stall_ = AddStall(*work_, stalled);
  });
}

void Command::AddUse(Record& object) {
  report::IgnoringOom([&] {
    used_.push_back(&object);
    if (!tracking_) return;
    if (object.Has(kHostBacked)) [[unlikely]] {
      if (const Hold hold{&object}) {
        const HostRegion& array = hold->details<HostDetails>()->array;
        if (Touches(reinterpret_cast<const void*>(array.start)) &&
            GuardsHostMemory()) {
          NeedsHost(HostRole::kArrayOfCommand, array);
        }
      }
    } else if (Info(object.type()).kind == Kind::kAllocation) [[unlikely]] {
      pending().allocations.emplace_back(&object);
      needs_event_ = true;
      if (object.Has(kHasAtomics)) {
        WaitsForOutside();
        TellsOutside();
      }
    }
  });
}

bool Command::Touches(const void* pointer) {
  if (!tracking_ || pointer == nullptr) return pointer != nullptr;
  if (Record* allocation = AllocationAt(pointer)) {
    AddUse(*allocation);
    return false;
  }
  report::IgnoringOom([&] { pending().host_memory.push_back(pointer); });
  return true;
}

void Command::NeedsHost(HostRole role, const HostRegion& region) {
  if (role == HostRole::kTarget) CompareSourcesIn(region);
  if (!tracking_) return;
  if (role == HostRole::kAnywhere) CompareSourcesIn(std::nullopt);
  report::IgnoringOom([&] { host_needs_.push_back({role, region}); });
}

void Command::BeginHostUses(const char* call, Ticket ticket) {
  const report::StackId stack = StackForHostUse();
  report::IgnoringOom([&] {
    for (const HostUseFacts& need : host_needs_) {
      pending().host_uses.emplace_back(
          HostUseFacts{need.role, need.region, call, stack, ticket});
    }
  });
}

void Command::Orders(bool is_barrier) {
  is_barrier_ = is_barrier;
  follows_all_ |= !waits_;
}

cl_event* Command::EventParameter() {
  return event_ == nullptr && needs_event_ && may_add_event_ ? &own_event_
                                                             : event_;
}

std::optional<Ticket> Command::StalledAt() const {
  if (work_ == nullptr || !work_->Stalled()) return std::nullopt;
  return work_->TicketOf(work_->enqueued() + 1);
}

void Command::Commit(const char* call) {
  stall_ = nullptr;
  Completion completion;
  if (work_ != nullptr) {
    const std::uint64_t number = work_->AddCommand(has_results_);
    // If another thread enqueued meanwhile, the driver's order is unknown.
    completion = {work_->TicketOf(number),
                  number == before_ + 1 ? number : before_};
    for (Record* object : used_) NoteUse(*object, completion.ticket);
    if (waits_) work_->last_with_wait_list.Raise(number);
    if (waits_outside_) work_->last_waiting_outside.Raise(number);
    if (!host_needs_.empty()) BeginHostUses(call, completion.ticket);
    if (!work_->in_order()) [[unlikely]] {
      if (!follows_all_) completion.covers = work_->barrier_covers();
      if (!follows_all_ && work_->HasPending() &&
          !work_->IsDone(work_->barrier())) {
        report::IgnoringOom([&] {
          pending().waits_for.push_back({work_->TicketOf(work_->barrier())});
        });
      }
      if (is_barrier_) {
        work_->barrier.Set(number);
        work_->barrier_covers.Set(completion.covers);
      }
    }
  }
  Record* event = nullptr;
  if (event_ != nullptr && *event_ != nullptr) {
    event = Track({.type = Type::kEvent,
                   .key = *event_,
                   .parent = queue_,
                   .payload = completion.covers,
                   .ticket = completion.ticket});
  }
  if (work_ == nullptr) return DoubtCommands();
  if (event != nullptr) work_->events.Add(1);
  if (needs_event_) {
    pending().event =
        event != nullptr ? TrackedEvent(Hold(event)) : TrackedEvent(own_event_);
  }
  if (pending_)
    work_->AddPending(completion.ticket.number, std::move(*pending_));
  if (!blocking_) return;
  work_->NoteAwaited(completion.ticket.number);
  if (uploads_ && work_->driver().write_returns_early) [[unlikely]] {
    work_->NoteFlushed(completion.ticket.number);
    return DoubtCommands();
  }
  NoteDone(completion);
}

}  // namespace clguard::objects
