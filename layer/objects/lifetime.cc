#include "layer/objects/lifetime.h"

#include <array>

#include "layer/objects/allocations.h"
#include "layer/objects/callbacks.h"
#include "layer/objects/drivers.h"
#include "layer/objects/quarantine.h"
#include "layer/objects/queue_work.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

constinit std::array<std::atomic<std::uint64_t>, kTypes.size()> created{};

// The holds of a child on its parents, taken out of its record. They are let
// go last, when that record may already describe another object.
class ParentHolds {
 public:
  explicit ParentHolds(Record& child) {
    if (!child.Clear(kHoldsParent)) return;
    parent_ = child.parent();
    if (child.type() == Type::kContext || child.type() == Type::kCommandBuffer)
        [[unlikely]] {
      others_ = std::move(child.details<ParentDetails>()->parents);
    }
  }
  ~ParentHolds() {
    for (Record* other : others_) Hold::LetGo(*other);
    if (parent_ != nullptr) Hold::LetGo(*parent_);
  }

 private:
  Record* parent_ = nullptr;
  std::vector<Record*> others_;
};

// Some objects are handed out again with another reference: a default device
// queue, and on some drivers a sub-device. Otherwise the old object went
// without the layer's knowledge.
bool IsSameObject(const Record& record, const Birth& birth) {
  if (record.type() != birth.type) return false;
  if (options.observing() && record.Load().count == 0) return false;
  return birth.type == Type::kQueue || Info(birth.type).kind == Kind::kDevice ||
         (!options.observing() && DriverCount(Reference(record)) > 1);
}

// The layer already has an object at the new one's address. Returns whether it
// is the same; otherwise makes room.
[[gnu::noinline]] bool MergeOrEvict(Record& record, const Birth& birth) {
  if (!IsSameObject(record, birth)) {
    if (Disown(record)) LeaveParents(record);
    return false;
  }
  if (birth.type != Type::kRootDevice) {
    Revive(record);
    if (!options.observing()) DriverRelease(Reference(record));
  }
  return true;
}

void Fill(Record& record, Birth& birth) {
  std::uint16_t flags = birth.flags;
  Record* const parent = birth.parent;
  if (parent != nullptr && Hold::Take(*parent)) {
    flags |= kHoldsParent;
    if (birth.type != Type::kEvent) parent->Mark(kHasChildren);
  }
  if (birth.details != nullptr) {
    flags |= kHasDetails;
    birth.payload = reinterpret_cast<std::uintptr_t>(birth.details.release());
  }
  Record* const context = parent != nullptr ? parent->context() : nullptr;
  record.parent.Set((flags & kHoldsParent) != 0 || birth.type != Type::kEvent
                        ? parent
                        : nullptr);
  record.context.Set(birth.type == Type::kContext ? &record : context);
  record.payload.Set(birth.payload);
  record.type.Set(birth.type);
  record.driver.Set(parent != nullptr ? parent->driver() : birth.driver);
  record.made.Set(options.stack_when_made() ? report::CaptureStack()
                                            : report::kNoStack);
  record.released.Set(report::kNoStack);
  record.flags.store(flags, std::memory_order_relaxed);
  record.Publish(State::Of(Info(birth.type).kind, Life::kHeld));
}

void CL_CALLBACK OnMemDestroyed(cl_mem mem, void* data) {
  NoteDestruction();
  auto& record = *static_cast<Record*>(data);
  record.Update([&](State& state) {
    if (state.life != Life::kLingering || record.key() != mem) return false;
    state.life = Life::kDead;
    return true;
  });
}

void CL_CALLBACK OnAwaitedMemDestroyed(cl_mem mem, void* data) {
  OnMemDestroyed(mem, data);
  EndAwaitedRelease();
}

// Commands, and on some drivers kernel arguments, keep a memory object. Only a
// destructor callback tells when it is really gone.
void ReleaseMem(Record& record, const Reference& mem) {
  const Remains remains(record);
  const bool awaited = !FitsQuarantine(record);
  if (record.Has(kUsed) && DriverOf(record).version >= 110) {
    auto* const handle = static_cast<cl_mem>(mem.handle);
    const auto callback = awaited ? OnAwaitedMemDestroyed : OnMemDestroyed;
    if (awaited) BeginAwaitedRelease();
    if (next.clSetMemObjectDestructorCallback(handle, callback, &record) !=
        CL_SUCCESS) {
      callback(handle, &record);
    }
  }
  const WeakRef object(record);
  DriverRelease(mem);
  if (!awaited) return;
  const auto gone = [&] {
    return object.get() == nullptr || record.Load().life == Life::kDead;
  };
  if (!gone()) EvictMemoryHolders();
  if (gone()) OccupyAddress(remains);
}

// Requires the state that Drop() sets.
[[gnu::noinline]] void ReleaseToDriver(Record& record, Kind kind) {
  const Reference object(record);
  if (kind == Kind::kQueue || record.Has(kHasChildren)) EvictChildren(record);
  switch (kind) {
    case Kind::kMem:
      return ReleaseMem(record, object);
    case Kind::kContext: {
      const auto callback = record.details<ParentDetails>()->error_callback;
      DriverRelease(object);
      return CancelCallback(callback);
    }
    case Kind::kQueue:
      WorkOf(record).Abandon();
      break;
    case Kind::kAllocation:
      RemoveAllocation(record);
      break;
    default:
      break;
  }
  DriverRelease(object);
}

Life LifeAfterDrop(const Record& record, Kind kind) {
  return kind == Kind::kContext || kind == Kind::kQueue ||
                 (kind == Kind::kMem && record.Has(kUsed))
             ? Life::kLingering
             : Life::kDead;
}

// The count is zero and nothing holds the object. The caller has made it
// kDelayed, or in observe mode kDead.
[[gnu::flatten, gnu::noinline]] void Retire(Record& record, Kind kind) {
  const ParentHolds parents(record);
  if (options.observing()) {
    if (kind == Kind::kAllocation) RemoveAllocation(record);
  } else if (!Delay(record, kind)) {
    Drop(record);
  }
}

// Moves to the state that Retire() requires, if it is due.
bool BeginRetiring(State& state) {
  if (state.count != 0 || state.holds != 0 || state.life != Life::kHeld) {
    return false;
  }
  state.life = options.observing() ? Life::kDead : Life::kDelayed;
  return true;
}

// Called with a hold of its own.
[[gnu::noinline]] void ReleaseQueue(Record& record) {
  if (options.observing()) return;
  QueueWork& work = WorkOf(record);
  work.Close();
  if (!work.NeedsRealRelease()) return;
  // Its events must not put off a release in which the driver would wait.
  const bool unwanted = record.Update([](State& state) {
    if (state.count != 0 || state.life != Life::kHeld) return false;
    state.life = Life::kLingering;
    return true;
  });
  if (!unwanted) return;
  const ParentHolds parents(record);
  ReleaseToDriver(record, Kind::kQueue);
}

}  // namespace

Hold::Hold(Record* record)
    : record_(record != nullptr && Take(*record) ? record : nullptr) {}

Hold::Hold(WeakRef object) : Hold(object.get()) {
  if (object.get() == nullptr) *this = Hold();
}

bool Hold::Take(Record& record) {
  return record.Update([](State& state) {
    ++state.holds;
    return state.Referenced();
  });
}

void Hold::LetGo(Record& record) {
  bool retiring = false;
  Kind kind{};
  record.Update([&](State& state) {
    --state.holds;
    kind = state.kind;
    retiring = BeginRetiring(state);
    return true;
  });
  if (retiring) Retire(record, kind);
}

std::uint64_t Bytes(const Record& record) {
  const Kind kind = Info(record.type()).kind;
  if (kind != Kind::kMem && kind != Kind::kAllocation) return 0;
  const auto* host = record.details<HostDetails>();
  return host != nullptr ? host->bytes : record.payload();
}

[[gnu::flatten]] Record* Register(Birth birth) {
  Claimed claimed{};
  do {
    if (!report::Attempt([&] { claimed = Claim(birth.key); })) return nullptr;
    if (claimed.fresh) [[likely]] {
      Fill(*claimed.record, birth);
      CountCreation(birth.type);
      break;
    }
  } while (!MergeOrEvict(*claimed.record, birth));
  return claimed.record;
}

std::uint64_t CreatedCount(Type type) {
  return created[static_cast<std::size_t>(type)];
}

void CountCreation(Type type) {
  created[static_cast<std::size_t>(type)].fetch_add(1,
                                                    std::memory_order_relaxed);
}

bool Release(Record& record, Kind kind) {
  const report::StackId stack =
      options.stack_when_released() ? report::CaptureStack() : report::kNoStack;
  // When there is more to do than to retire, the count turns into a hold.
  enum { kNotLast, kRetiring, kHolding } outcome = kNotLast;
  const bool counted = record.Update([&](State& state) {
    if (state.kind != kind || state.count == 0) return false;
    if (state.count != State::kMostCount) --state.count;
    if (state.count != 0) {
      outcome = kNotLast;
    } else if (kind != Kind::kQueue && BeginRetiring(state)) {
      outcome = kRetiring;
    } else {
      ++state.holds;
      outcome = kHolding;
    }
    return true;
  });
  if (outcome == kNotLast || !counted) return counted;

  record.released.Set(stack);
  if (outcome == kRetiring) {
    Retire(record, kind);
  } else if (kind == Kind::kEvent) {
    // A callback holds only its event. Otherwise the queue and the context
    // would get their last release on the driver's own thread.
    const ParentHolds parents(record);
    Hold::LetGo(record);
  } else {
    if (kind == Kind::kQueue) ReleaseQueue(record);
    Hold::LetGo(record);
  }
  return true;
}

void Revive(Record& record) {
  bool needs_reference = false;
  record.Update([&](State& state) {
    if (state.life == Life::kUnused) return false;
    needs_reference = !state.Referenced();
    if (state.count != State::kMostCount) ++state.count;
    state.life = Life::kHeld;
    state.borrowed = false;
    return true;
  });
  if (!needs_reference || options.observing()) return;
  DriverRetain(Reference(record));
  if (record.type() == Type::kQueue) WorkOf(record).Attach(record);
}

void Drop(Record& record) {
  bool dropping = false;
  Kind kind{};
  record.Update([&](State& state) {
    dropping = state.life == Life::kDelayed && state.holds == 0;
    if (state.life != Life::kDelayed) return false;
    kind = state.kind;
    // Dead before the driver hears of it, since another thread's create may
    // get the address at once. If it is held, the last holder retires it anew.
    state.life = dropping ? LifeAfterDrop(record, kind) : Life::kHeld;
    return true;
  });
  if (!dropping) return;
  // Events, and buffers that nothing ever used, come by the million.
  if (kind == Kind::kEvent) {
    next.clReleaseEvent(HandleOf<cl_event>(record));
  } else if (kind == Kind::kMem && record.flags == 0 &&
             FitsQuarantine(record)) {
    next.clReleaseMemObject(HandleOf<cl_mem>(record));
  } else {
    ReleaseToDriver(record, kind);
  }
}

bool Disown(Record& record) {
  const bool disowned = record.Update([](State& state) {
    if (!state.Referenced()) return false;
    state.count = 0;
    state.life = Life::kDead;
    return true;
  });
  if (disowned && Info(record.type()).kind == Kind::kAllocation) {
    RemoveAllocation(record);
  }
  return disowned;
}

void LeaveParents(Record& record) { const ParentHolds parents(record); }

}  // namespace clguard::objects
