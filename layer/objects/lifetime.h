// An object's states, and every move between them. Nothing else writes a
// record's state, and this calls only the table and the driver.
//
//   kUnused
//      | Register
//   kHeld      The layer owns one driver reference, whatever the program's
//      |       count. It lets go when that is zero and no Hold is left.
//   kReleased  The driver may still keep the object, for a command or a child.
//      | NoteFreed, where the driver's frees can be seen
//   kFreed     Destroyed, and the layer has its heap block: nothing else can
//      |       have that address.
//      | NoteAddressFree
//   kDead      Remembered until the address comes back, or a sweep.

#ifndef CLGUARD_LAYER_OBJECTS_LIFETIME_H_
#define CLGUARD_LAYER_OBJECTS_LIFETIME_H_

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "layer/objects/host_region.h"
#include "layer/objects/record.h"
#include "layer/objects/sites.h"
#include "layer/settings.h"

namespace clguard::objects {

// At least this many of the most recent dead addresses are remembered.
inline constexpr std::size_t kRememberedDead = 65536;

// For the call path.
struct Options {
  Relaxed<bool> stack_when_made;
  Relaxed<bool> stack_when_released;
  Relaxed<std::uint16_t> birth_flags;
  Relaxed<HostMemory> host_memory;
};
inline constinit Options options;

inline bool GuardsHostMemory() {
  return options.host_memory() == HostMemory::kGuard;
}

// Keeps an object in Life::kHeld, or is empty if it has left that. The last one
// to go may release the object to the driver, so no lock may be held then.
class Hold {
 public:
  Hold() = default;
  explicit Hold(Record* record);
  explicit Hold(WeakRef object);
  Hold(Hold&& other) noexcept : record_(std::exchange(other.record_, {})) {}
  Hold& operator=(Hold&& other) noexcept {
    std::swap(record_, other.record_);
    return *this;
  }
  ~Hold() {
    if (record_ != nullptr) LetGo(*record_);
  }

  // These two pass a hold from and to a record's field.
  static Hold Adopt(Record* held) {
    Hold hold;
    hold.record_ = held;
    return hold;
  }
  Record* Leave() && { return std::exchange(record_, nullptr); }

  // Lets go, and returns true, unless that would release the object.
  bool DropUnlessLast();

  explicit operator bool() const { return record_ != nullptr; }
  Record* get() const { return record_; }
  Record& operator*() const { return *record_; }
  Record* operator->() const { return record_; }

 private:
  static void LetGo(Record& record);
  [[gnu::noinline]] static void LetGoSlowly(Record& record);

  Record* record_ = nullptr;
};

// What a context or a command buffer keeps until the driver has its release.
struct ParentDetails : Details {
  std::vector<Hold> parents;
  std::unique_ptr<Details> error_callback;
};

// Of a memory object on the program's own memory.
struct HostDetails : Details {
  HostDetails(const HostRegion& memory, std::uint64_t size)
      : array(memory), bytes(size) {}
  const HostRegion array;  // The whole, also for a view of a part.
  const std::uint64_t bytes;
  std::shared_ptr<void> use;  // Lasts until the driver has its release.
};

// The size of a memory object or an allocation, else 0.
std::uint64_t Bytes(const Record& record);

struct Birth {
  Type type;
  const void* key;
  Record* parent = nullptr;
  std::uint16_t flags = 0;
  std::uint64_t size = 0;  // Unless it has details.
  std::unique_ptr<Details> details = nullptr;
  std::uint8_t driver = 0;  // If there is no parent.
  Point point{};
};

// Records an object that the driver just gave the program. Null if memory ran
// out; the object is then one that the layer never saw.
Record* Register(Birth&& birth);

// How many objects of each type the program has made.
inline constinit std::array<platform::Tally<std::uint64_t>, kTypes.size()>
    created{};
inline std::uint64_t CreatedCount(Type type) {
  return created[static_cast<std::size_t>(type)]();
}
inline void CountCreation(Type type) {
  created[static_cast<std::size_t>(type)].Add(1);
}

// Applies `change` to the state atomically, unless it returns false. Release
// and acquire order each owner's work before the next owner's.
template <class Change>
[[gnu::always_inline]] inline bool Move(Record& record, Change change) {
  std::uint64_t seen = record.state.load(std::memory_order_acquire);
  while (true) {
    auto changed = std::bit_cast<State>(seen);
    if (!change(changed)) return false;
    if (record.state.compare_exchange_weak(
            seen, std::bit_cast<std::uint64_t>(changed),
            std::memory_order_acq_rel, std::memory_order_acquire)) [[likely]] {
      return true;
    }
  }
}

// States as whole words, which are much cheaper than their fields.
inline std::uint64_t Word(Kind kind, Life life) {
  const State state{0, kind, 0, life, false};
  return std::bit_cast<std::uint64_t>(state);
}
inline std::uint64_t OneCount() {
  return std::bit_cast<std::uint64_t>(State{1, {}, 0, {}, false});
}
inline std::uint64_t OneHold() {
  return std::bit_cast<std::uint64_t>(State{0, {}, 1, {}, false});
}
inline std::uint64_t Borrowed() {
  return std::bit_cast<std::uint64_t>(State{0, {}, 0, {}, true});
}

inline Hold::Hold(Record* record) {
  if (record == nullptr) return;
  std::uint64_t seen = record->state.load(std::memory_order_acquire);
  do {
    if (std::bit_cast<State>(seen).life != Life::kHeld) return;
  } while (!record->state.compare_exchange_weak(seen, seen + OneHold(),
                                                std::memory_order_acq_rel,
                                                std::memory_order_acquire));
  record_ = record;
}

inline void Hold::LetGo(Record& record) {
  std::uint64_t seen = record.state.load(std::memory_order_acquire);
  if (std::bit_cast<State>(seen).count == 0 ||
      !record.state.compare_exchange_strong(
          seen, seen - OneHold(), std::memory_order_acq_rel)) [[unlikely]] {
    LetGoSlowly(record);
  }
}

// Describes a new object in a record that is in Life::kUnused, and publishes
// it.
[[gnu::always_inline]] inline void Fill(Record& record, Birth&& birth) {
  auto flags = static_cast<std::uint16_t>(birth.flags | options.birth_flags());
  if (birth.parent != nullptr) {
    birth.driver = birth.parent->driver();
    if (birth.parent->Has(kSharedWithGraphics)) flags |= kSharedWithGraphics;
  }
  // The specification does not let an event keep its queue.
  const bool keeps_parent = !birth.point || birth.type != Type::kEvent;
  record.parent.Set(keeps_parent ? Hold(birth.parent).Leave() : nullptr);
  record.point.store(birth.point, std::memory_order_relaxed);
  record.extra.Set(birth.details != nullptr
                       ? SizeOrDetails(birth.details.release())
                       : SizeOrDetails(birth.size));
  record.arguments.Reset();
  record.type.Set(birth.type);
  record.driver.Set(birth.driver);
  record.released.Set(report::kNoStack);
  record.flags.store(flags, std::memory_order_relaxed);
  record.made.Set(options.stack_when_made() ? NoteBirthSite(record)
                                            : report::kNoStack);
  record.state.store(Word(Info(birth.type).kind, Life::kHeld) + OneCount(),
                     std::memory_order_release);
  CountCreation(birth.type);
}

// The common cases of retain and release, which touch nothing but the state.
// Adds `step` to a count of at least `least`.
[[gnu::always_inline]] inline bool TryCount(Record& record, Kind kind,
                                            std::uint32_t least, int step) {
  std::uint64_t seen = record.state.load(std::memory_order_acquire);
  while (true) {
    const auto state = std::bit_cast<State>(seen);
    if (state.kind != kind || state.count < least) return false;
    if (state.count == State::kMostCount ||
        record.state.compare_exchange_weak(
            seen,
            step > 0 ? (seen + OneCount()) & ~Borrowed() : seen - OneCount(),
            std::memory_order_acq_rel, std::memory_order_acquire)) [[likely]] {
      return true;
    }
  }
}

inline bool TryRetain(Record& record, Kind kind) {
  return TryCount(record, kind, 1, 1);
}

inline bool TryReleaseNotLast(Record& record, Kind kind) {
  return TryCount(record, kind, 2, -1);
}

// The last release of an object that has no details and that nothing holds.
// Returns false, and changes nothing, in any other state.
[[gnu::always_inline]] inline bool TryReleasePlain(Record& record, Kind kind,
                                                   auto release_to_driver) {
  std::uint64_t only = Word(kind, Life::kHeld) + OneCount();
  if (!record.state.compare_exchange_strong(only, Word(kind, Life::kReleased),
                                            std::memory_order_acq_rel)) {
    return false;
  }
  const Hold parent = Hold::Adopt(record.parent());
  record.parent.Set(nullptr);
  release_to_driver();
  return true;
}

// What Register does, for the common case: an object with no details takes over
// the record of a dead one of its type, at the same address. Returns false, and
// changes nothing, in any other.
[[gnu::always_inline]] inline bool TryRegisterPlain(Record& record, Type type,
                                                    const void* key,
                                                    Record& parent,
                                                    std::uint16_t flags,
                                                    std::uint64_t size) {
  const Kind kind = Info(type).kind;
  std::uint64_t dead = Word(kind, Life::kDead);
  if (!record.state.compare_exchange_strong(dead, 0,
                                            std::memory_order_acq_rel)) {
    return false;
  }
  // It may have been swept, and used for another address, since the lookup.
  if (record.key() != key || record.extra().details() != nullptr) [[unlikely]] {
    record.state.store(dead, std::memory_order_release);
    return false;
  }
  record.generation.Set(record.generation() + 1);
  Fill(record, {type, key, &parent, flags, size});
  return true;
}

// Returns false if the count was zero already. If `last` is given, the last
// reference turns into a hold there.
bool Release(Record& record, Kind kind, Hold* last = nullptr);

// A retain at count zero. If the layer has let go, the driver gets it, as it
// would with no layer. Returns false if the driver has destroyed the object.
bool Revive(Record& record);

// A query has returned it. After its release, that needs no reference.
void NoteBorrowed(Record& record);

// Takes a held object from the program without telling the driver, which frees
// it by other means. Returns false if another thread did first. The caller
// then calls LeaveParents.
bool Disown(const Hold& object);
void LeaveParents(Record& record);

// The driver is freeing the object's heap block. Returns false, and changes
// nothing, unless the layer has released it.
bool NoteFreed(Record& record);
// Call before the block goes back to the heap.
void NoteAddressFree(WeakRef object);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_LIFETIME_H_
