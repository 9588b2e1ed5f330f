#include "layer/objects/lifetime.h"

#include <array>

#include "layer/objects/drivers.h"
#include "layer/objects/sites.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"

namespace clguard::objects {

// Passes a hold between a Hold and a record's field.
class Moves {
 public:
  static Record* Unwrap(Hold hold) { return std::exchange(hold.record_, {}); }
  static Hold Wrap(Record* held) {
    Hold hold;
    hold.record_ = held;
    return hold;
  }
};

namespace {

constinit std::array<platform::Tally<std::uint64_t>, kTypes.size()> created{};

// For a state that no other thread can be changing.
void Publish(Record& record, Kind kind, Life life) {
  const State state{life == Life::kHeld, kind, 0, life, false};
  record.state.store(std::bit_cast<std::uint64_t>(state),
                     std::memory_order_release);
}

// What a child keeps, taken out of its record. It is let go last, when that
// record may already describe another object.
class Kept {
 public:
  explicit Kept(Record& child) : parent_(Moves::Wrap(child.parent())) {
    child.parent.Set(nullptr);
    if (child.type() == Type::kContext || child.type() == Type::kCommandBuffer)
        [[unlikely]] {
      more_.reset(child.details<ParentDetails>());
      child.Clear(kHasDetails);
    } else if (child.Has(kHostBacked)) [[unlikely]] {
      array_ = std::move(child.details<HostDetails>()->use);
      array_.Doubt();  // A destructor callback may free it.
    }
  }

 private:
  Hold parent_;
  std::unique_ptr<ParentDetails> more_;
  HostUse array_;
};

// The state changes before the driver hears of it, since another thread's
// create may get the address at once.
bool ReleaseIfUnwanted(State& state) {
  if (state.count != 0 || state.holds != 0 || state.life != Life::kHeld) {
    return false;
  }
  state.life = Life::kReleased;
  return true;
}

[[gnu::flatten, gnu::noinline]] void ReleaseToDriver(Record& record) {
  const Reference object(record);
  const Kept kept(record);
  DriverRelease(object);
}

// Makes the caller the only owner of a record whose object is gone.
bool TakeOver(Record& record) {
  const bool taken = Move(record, [](State& state) {
    if (state.holds != 0 || state.life < Life::kReleased) return false;
    state = State{};
    return true;
  });
  if (!taken) return false;
  delete record.details<Details>();
  record.flags.store(0, std::memory_order_relaxed);
  record.generation.Set(record.generation() + 1);
  return true;
}

// Once enough objects have died since the last sweep, forgets those that were
// dead before it. This needs no bookkeeping when an object dies.
void Sweep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::table) {
  const auto forgettable = [](const Record& record) {
    const Life life = record.Load().life;
    return life == Life::kDead ||
           (life == Life::kReleased && !record.Has(kBlockKnown));
  };
  std::size_t young = 0;
  ForEachRecord([&](Record& record) {
    young += forgettable(record) && !record.Has(kDeadAtLastSweep);
  });
  if (young < kRememberedDead) return;
  ForEachRecord([&](Record& record)
                    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::table) {
                      if (!forgettable(record)) return;
                      if (!record.Has(kDeadAtLastSweep)) {
                        record.Mark(kDeadAtLastSweep);
                      } else if (TakeOver(record)) {
                        Recycle(record);
                      }
                    });
}

// The layer has an object at the new one's address. Some are handed out again
// with another reference: a default device queue, and on some drivers a
// sub-device. Otherwise the old one went without the layer's knowledge.
bool IsSameObject(const Record& record, const Birth& birth) {
  const bool shared =
      birth.type == Type::kQueue || Info(birth.type).kind == Kind::kDevice;
  return record.type() == birth.type && ((shared && record.Load().count != 0) ||
                                         DriverCount(Reference(record)) > 1);
}

// Returns the same object's record, or one in Life::kUnused.
[[gnu::noinline]] Record* ClaimSlowly(const Birth& birth) {
  if (const Hold old(Find(birth.key)); old && old->key() == birth.key) {
    if (IsSameObject(*old, birth)) {
      Revive(*old);
      DriverRelease(Reference(*old));
      return old.get();
    }
    if (Disown(old)) LeaveParents(*old);
  }
  Record* record = nullptr;
  report::IgnoringOom([&] {
    const platform::Guard guard(locks::table);
    if (IsSweepDue()) Sweep();
    record = &Link(birth.key);
  });
  return record;
}

Record* Claim(const Birth& birth) {
  if (Record* record = Peek(birth.key); record && TakeOver(*record)) {
    if (record->key() == birth.key) [[likely]] {
      return record;
    }
    // Swept and reused for another address since the lookup.
    Publish(*record, Info(record->type()).kind, Life::kDead);
  }
  return ClaimSlowly(birth);
}

}  // namespace

Hold::Hold(Record* record) {
  const auto hold = [](State& state) {
    ++state.holds;
    return state.life == Life::kHeld;
  };
  if (record != nullptr && Move(*record, hold)) record_ = record;
}

Hold::Hold(WeakRef object) : Hold(object.get()) {
  if (object.get() == nullptr) *this = Hold();
}

void Hold::LetGo(Record& record) {
  bool released = false;
  Move(record, [&](State& state) {
    --state.holds;
    released = ReleaseIfUnwanted(state);
    return true;
  });
  if (released) ReleaseToDriver(record);
}

std::uint64_t Bytes(const Record& record) {
  const Kind kind = Info(record.type()).kind;
  if (kind != Kind::kMem && kind != Kind::kAllocation) return 0;
  const auto* host = record.details<HostDetails>();
  return host != nullptr ? host->bytes : record.payload();
}

[[gnu::flatten]] Record* Register(Birth&& birth) {
  Record* const record = Claim(birth);
  if (record == nullptr || record->Load().life != Life::kUnused) return record;

  auto flags = static_cast<std::uint16_t>(birth.flags | options.birth_flags());
  if (birth.parent != nullptr) {
    birth.driver = birth.parent->driver();
    if (birth.parent->Has(kSharedWithGraphics)) flags |= kSharedWithGraphics;
  }
  if (birth.details != nullptr) {
    flags |= kHasDetails;
    birth.payload = reinterpret_cast<std::uintptr_t>(birth.details.release());
  }
  // The specification does not let an event keep its queue.
  const bool keeps_parent =
      birth.ticket.queue == 0 || birth.type != Type::kEvent;
  record->parent.Set(keeps_parent ? Moves::Unwrap(Hold(birth.parent))
                                  : nullptr);
  record->ticket.Set(birth.ticket);
  record->payload.Set(birth.payload);
  record->arguments.Reset();
  record->type.Set(birth.type);
  record->driver.Set(birth.driver);
  record->released.Set(report::kNoStack);
  record->flags.store(flags, std::memory_order_relaxed);
  record->made.Set(options.stack_when_made() ? NoteBirthSite(*record)
                                             : report::kNoStack);
  Publish(*record, Info(birth.type).kind, Life::kHeld);
  CountCreation(birth.type);
  return record;
}

std::uint64_t CreatedCount(Type type) {
  return created[static_cast<std::size_t>(type)]();
}

void CountCreation(Type type) {
  created[static_cast<std::size_t>(type)].Add(1);
}

bool Release(Record& record, Kind kind, Hold* last) {
  report::StackId stack = report::kNoStack;
  if (options.stack_when_released()) [[unlikely]] {
    stack = report::CaptureStack();
    NoteReleaseSite(record, stack);
  }
  bool was_last = false;
  bool released = false;
  const bool counted = Move(record, [&](State& state) {
    if (state.kind != kind || state.count == 0) return false;
    if (state.count != State::kMostCount) --state.count;
    was_last = state.count == 0;
    if (was_last && last != nullptr) ++state.holds;
    released = ReleaseIfUnwanted(state);
    return true;
  });
  if (!counted || !was_last) return counted;
  record.released.Set(stack);
  if (last != nullptr) *last = Moves::Wrap(&record);
  if (released) ReleaseToDriver(record);
  return true;
}

bool Revive(Record& record) {
  if (record.Load().life == Life::kReleased) record.Mark(kKeptByDriver);
  bool was_released = false;
  const bool revived = Move(record, [&](State& state) {
    was_released = state.life == Life::kReleased;
    if (!was_released && state.life != Life::kHeld) return false;
    if (state.count != State::kMostCount) ++state.count;
    state.life = Life::kHeld;
    state.borrowed = false;
    return true;
  });
  if (revived && was_released) DriverRetain(Reference(record));
  return revived;
}

void NoteBorrowed(Record& record) {
  Move(record, [](State& state) {
    if (state.count == 0 || state.borrowed) return false;
    state.borrowed = true;
    return true;
  });
}

bool Disown(const Hold& object) {
  return object && Move(*object, [](State& state) {
           if (state.life != Life::kHeld) return false;
           state.count = 0;
           state.life = Life::kReleased;
           return true;
         });
}

void LeaveParents(Record& record) { const Kept kept(record); }

bool NoteFreed(Record& record) {
  const State seen = record.Load();
  // Only Revive could race with this store, and the object is gone regardless.
  if (seen.life == Life::kReleased && seen.holds == 0 &&
      !record.Has(kKeptByDriver)) [[likely]] {
    Publish(record, seen.kind, Life::kFreed);
    return true;
  }
  // A retain that the layer forwarded may have come too late.
  return Move(record, [&](State& state) {
    if (state.life != Life::kReleased &&
        (state.life != Life::kHeld || !record.Has(kKeptByDriver))) {
      return false;
    }
    state.count = 0;
    state.life = Life::kFreed;
    return true;
  });
}

void NoteAddressFree(WeakRef object) {
  Record* const record = object.get();
  if (record == nullptr) return;
  const State seen = record->Load();
  if (seen.life != Life::kFreed) return;
  // Without a hold, nothing else moves a record out of kFreed.
  if (seen.holds == 0) [[likely]] {
    return Publish(*record, seen.kind, Life::kDead);
  }
  Move(*record, [](State& state) {
    state.life = Life::kDead;
    return true;
  });
}

}  // namespace clguard::objects
