#include "layer/objects/lifetime.h"

#include "layer/objects/drivers.h"
#include "layer/objects/sites.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"

namespace clguard::objects {

namespace {

// For a state that no other thread can be changing.
void Publish(Record& record, Kind kind, Life life) {
  record.state.store(Word(kind, life), std::memory_order_release);
}

// What a child keeps, taken out of its record. It is let go last, when that
// record may already describe another object.
class Kept {
 public:
  explicit Kept(Record& child) : parent_(Hold::Adopt(child.parent())) {
    child.parent.Set(nullptr);
    if (child.type() == Type::kContext || child.type() == Type::kCommandBuffer)
        [[unlikely]] {
      more_.reset(child.details<ParentDetails>());
      child.extra.Set({});
    } else if (child.Has(kHasHostSide) && Info(child.type()).kind == Kind::kMem)
        [[unlikely]] {
      array_ = std::move(child.details<HostDetails>()->use);
    }
  }

 private:
  Hold parent_;
  std::unique_ptr<ParentDetails> more_;
  std::shared_ptr<void> array_;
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
  record.extra.Set({});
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

Hold::Hold(WeakRef object) : Hold(object.get()) {
  if (object.get() == nullptr) *this = Hold();
}

bool Hold::DropUnlessLast() {
  const bool dropped = Move(*record_, [](State& state) {
    --state.holds;
    return !ReleaseIfUnwanted(state);
  });
  if (dropped) record_ = nullptr;
  return dropped;
}

void Hold::LetGoSlowly(Record& record) {
  bool released = false;
  Move(record, [&](State& state) {
    --state.holds;
    released = ReleaseIfUnwanted(state);
    return true;
  });
  if (released) ReleaseToDriver(record);
}

std::uint64_t Bytes(const Record& record) {
  const auto* host = Info(record.type()).kind == Kind::kMem
                         ? record.details<HostDetails>()
                         : nullptr;
  return host != nullptr ? host->bytes : record.extra().size();
}

[[gnu::flatten]] Record* Register(Birth&& birth) {
  Record* const record = Claim(birth);
  if (record != nullptr && record->Load().life == Life::kUnused) {
    Fill(*record, std::move(birth));
  }
  return record;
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
  if (last != nullptr) *last = Hold::Adopt(&record);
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
    const bool borrowed = state.count != 0;
    if (state.borrowed == borrowed || (!borrowed && state.life == Life::kHeld))
      return false;
    state.borrowed = borrowed;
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
