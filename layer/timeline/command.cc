#include "layer/timeline/command.h"

#include <map>

#include "layer/objects/allocations.h"
#include "layer/objects/lookup.h"
#include "layer/report/log.h"
#include "layer/timeline/late_hold.h"

namespace clguard::timeline {
namespace {

using platform::Guard;

// Stands for every allocation, as the memory of a use.
constinit char any_allocation = 0;

// The last of these to end makes a free that the program asked for too soon.
class AllocationUse : public Use {
 public:
  using Index = std::multimap<const Record*, const AllocationUse*>;

  explicit AllocationUse(Record& allocation) : hold_(&allocation) {
    const Guard guard(locks::allocations);
    place_ = All().emplace(&allocation, this);
  }
  ~AllocationUse() override {
    const Guard guard(locks::allocations);
    All().erase(place_);
  }

  static Index& All() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::allocations) {
    static constinit Index* index = nullptr;
    if (index == nullptr) index = new Index;
    return *index;
  }

 private:
  LateHold hold_;
  Index::iterator place_;
};

InUse AskAbout(Point command) {
  const Progress progress = ProgressOf(command);
  if (progress == Progress::kEnded) return InUse::kNo;
  const SharedEvent event = QueueOf(command)->EventOf(command);
  if (event == nullptr) {
    return progress == Progress::kMayHaveEnded ? InUse::kPerhaps : InUse::kYes;
  }
  const cl_int status = objects::EventStatus(event.get());
  if (status > CL_COMPLETE) return InUse::kYes;
  Observe(command, EvidenceOf(status));
  return InUse::kNo;
}

// What the layer's own event is until the driver sets it. PoCL 7.1 writes
// through it even when it refuses a command on SVM.
cl_event UnsetEvent() {
  alignas(std::max_align_t) static constinit char room[1024] = {};
  return reinterpret_cast<cl_event>(room);
}

}  // namespace

struct Command::More {
  Links links;
  absl::InlinedVector<HostUseFacts, 1> host_needs;
  std::vector<Record*> used;
  Point placeholder;
  bool uses_allocation = false;
  cl_event own_event = nullptr;
  std::function<void(SharedEvent)> keep_event;
};

template <class Change>
void Command::WithMore(Change change) {
  if (queue_ == nullptr) return;
  report::IgnoringOom([&] {
    if (more_ == nullptr) more_ = new More;
    change(*more_);
  });
}

void Command::Discard() {
  Withdraw(more_->placeholder);
  delete more_;
}

// Whether it needs its memory after the call has returned.
bool Command::Outlasts() const { return !blocking_ && objects::MayAct(); }

void Command::Follows(std::span<const cl_event> wait_list) {
  has_wait_list_ = true;
  for (cl_event handle : wait_list) {
    Record* const event = objects::Known(handle);
    const Point point = event != nullptr ? Await(*event) : Point();
    const Queue* const other = QueueOf(point);
    waits_outside_ |= event == nullptr || (other && other->WaitsForOutside());
    if (event != nullptr && (event->Has(objects::kFailed) || MayFail(point))) {
      WithMore([](More& more) { more.links.may_fail = true; });
    }
    if (!HasEndedUpTo(point) &&
        !(other != nullptr && other == queue_ && other->in_order())) {
      WithMore([&](More& more) { more.links.after.push_back(point); });
    }
  }
}

void Command::Orders(bool is_barrier) {
  if (queue_ == nullptr || queue_->in_order()) return;
  WithMore([&](More& more) {
    more.links.is_barrier = is_barrier;
    more.links.follows_all = !has_wait_list_;
  });
}

void Command::UsesSlowly(Record& object) {
  WithMore([&](More& more) {
    more.used.push_back(&object);
    if (!Outlasts() || !object.Has(objects::kHasHostSide)) return;
    if (object.Load().kind == objects::Kind::kAllocation) {
      more.links.uses.push_back(std::make_shared<AllocationUse>(object));
      more.uses_allocation = true;
      if (object.Has(objects::kSharedWithHost)) TalksWithHost();
    } else if (const Hold hold{&object}) {
      const HostRegion& array = hold->details<objects::HostDetails>()->array;
      if (Touches(reinterpret_cast<const void*>(array.start))) {
        NeedsHost(HostRole::kArrayOfCommand, array);
      }
    }
  });
}

bool Command::Touches(const void* pointer) {
  if (pointer == nullptr) return false;
  if (!Outlasts()) return objects::GuardsHostMemory();
  Record* const allocation = objects::AllocationAt(pointer);
  Uses(allocation);
  return allocation == nullptr;
}

void Command::NeedsHost(HostRole role, const HostRegion& region) {
  if (role == HostRole::kTarget) CompareSourcesIn(region);
  if (!Outlasts()) return;
  if (role == HostRole::kAnywhere) CompareSourcesIn(std::nullopt);
  WithMore([&](More& more) { more.host_needs.push_back({role, region}); });
}

void Command::MayUse(const void* pointer, std::uintptr_t native_kernel) {
  if (!Outlasts()) return;
  WithMore([&](More& more) {
    more.host_needs.push_back({.role = HostRole::kArgument,
                               .region = HostRegion::Of(pointer, 1),
                               .native_kernel = native_kernel});
  });
}

void Command::MayUseAnyAllocation() { MayUse(&any_allocation); }

cl_event* Command::BeginSlowly() {
  cl_event* event = event_;
  WithMore([&](More& more) {
    bool gated = queue_->HoldsBackNext(more.links.follows_all);
    // The gate is noted before the driver has the command, since the call may
    // block, and other threads' commands may come behind it meanwhile.
    Links placeholder{.follows_all = more.links.follows_all,
                      .is_placeholder = true};
    for (const Point point : more.links.after) {
      if (!IsHeldBack(point)) continue;
      gated = true;
      if (!queue_->in_order() || !WaitsFor(*queue_, point)) {
        placeholder.after.push_back(point);
      }
    }
    if (!placeholder.after.empty()) queue_->MarkBeforeGate(placeholder);
    if (queue_->in_order()
            ? !placeholder.after.empty()
            : gated && (blocking_ || !placeholder.uses.empty())) {
      more.placeholder = Submit(*queue_, queue_->submitted(), placeholder);
    }
    // An event of a command that may fail is a risk: Intel's CPU driver crashes
    // on some. PoCL is the other way round.
    if (Outlasts() &&
        (gated || more.links.may_fail ? queue_->driver().frees_failed_events
                                      : more.uses_allocation)) {
      more.keep_event = queue_->KeepEvent(more.links);
      if (event == nullptr && may_add_event_) {
        more.own_event = UnsetEvent();
        event = &more.own_event;
      }
    }
  });
  return event;
}

Point Command::Blocker() const {
  if (more_ != nullptr && more_->placeholder) return more_->placeholder;
  return queue_ != nullptr && queue_->in_order() ? queue_->At(seen_ + 1)
                                                 : Point();
}

Point Command::SubmitSlowly(const char* call) {
  Links& links = more_->links;
  if (const Point placeholder = std::exchange(more_->placeholder, {})) {
    links.may_fail |= placeholder.number() <= queue_->last_broken();
  }
  const report::StackId stack =
      more_->host_needs.empty() ? report::kNoStack : StackForHostUse();
  report::IgnoringOom([&] {
    for (const HostUseFacts& need : more_->host_needs) {
      if (auto use = HostUse::Begin(
              {need.role, need.region, call, stack, need.native_kernel})) {
        links.uses.push_back(std::move(use));
      }
    }
  });
  const bool is_plain = links.after.empty() && links.uses.empty() &&
                        !links.follows_all && !links.is_barrier &&
                        !links.may_fail;
  const Point point =
      is_plain ? Submit(*queue_, seen_) : Submit(*queue_, seen_, links);
  if (more_->uses_allocation || !more_->host_needs.empty()) {
    queue_->last_with_use.Set(point.number());
  }
  for (Record* object : more_->used) NoteUse(*object, point);
  return point;
}

void Command::Conclude(Point point) {
  Record* event = nullptr;
  if (event_ != nullptr && *event_ != nullptr) {
    event = objects::Track({.type = objects::Type::kEvent,
                            .key = *event_,
                            .parent = record_,
                            .point = point});
  }
  if (queue_ == nullptr) return AllMayHaveEnded();
  if (event != nullptr) queue_->keepers.Add(1);
  if (more_ != nullptr && more_->keep_event) {
    if (more_->own_event == UnsetEvent()) more_->own_event = nullptr;
    report::IgnoringOom([&] {
      more_->keep_event(
          event != nullptr ? SharedEvent(std::make_shared<Hold>(event), *event_)
                           : OwnEvent(more_->own_event));
    });
  }
  if (!blocking_) return;
  queue_->last_awaited.Raise(point.number());
  queue_->NoteFlushed(point.number());
  if (uploads_ && queue_->driver().write_returns_early) [[unlikely]] {
    return queue_->NoteMayHaveFinished(point);
  }
  Observe(point, Evidence::kSucceeded);
}

void NoteAllocationGoing() {
  NoteGone({reinterpret_cast<platform::Address>(&any_allocation), 1});
}

InUse IsInUse(const Record& allocation) {
  std::vector<Point> users;
  if (allocation.Load().holds == 0) return InUse::kNo;
  report::IgnoringOom([&] {
    const Guard guard(locks::allocations);
    const auto [first, last] = AllocationUse::All().equal_range(&allocation);
    for (auto at = first; at != last; ++at)
      users.push_back(at->second->point());
  });
  InUse most = InUse::kNo;
  // The newest first, since its end often shows the others'.
  for (auto at = users.rbegin(); at != users.rend() && most != InUse::kYes;) {
    most = std::max(most, AskAbout(*at++));
  }
  return most;
}

}  // namespace clguard::timeline
