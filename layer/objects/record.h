// What the layer knows about one object. Records are reused but never freed,
// so a pointer to one can always be read, with no lock.

#ifndef CLGUARD_LAYER_OBJECTS_RECORD_H_
#define CLGUARD_LAYER_OBJECTS_RECORD_H_

#include <atomic>
#include <bit>
#include <cstdint>

#include "layer/objects/kinds.h"
#include "layer/report/stacks.h"

namespace clguard::objects {

// A field that is published by something else, such as a record's state. It is
// atomic only so that a program's own races stay harmless here.
template <class T>
class Relaxed {
 public:
  T operator()() const { return value_.load(std::memory_order_relaxed); }
  void Set(T value) { value_.store(value, std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

enum class Life : std::uint32_t {
  kUnused,     // The record describes nothing, or is being filled in.
  kHeld,       // The layer has its one driver reference.
  kDelayed,    // Released, but the layer keeps the address from being reused.
  kLingering,  // The layer has let go; a command or a child may keep it.
  kDead,
};

// Everything that decides an object's fate, in one word so that one
// compare-and-swap changes it. A count above zero implies Life::kHeld.
struct alignas(8) State {
  // A count that reaches this stays there, and the object lives until exit.
  static constexpr std::uint32_t kMostCount = (1 << 28) - 1;

  static constexpr State Of(Kind kind, Life life) {
    return State{life == Life::kHeld, kind, 0, life, false};
  }

  bool Referenced() const {
    return life == Life::kHeld || life == Life::kDelayed;
  }

  // All of one size, since Windows compilers pack no others together.
  std::uint32_t count : 28;  // The program's references.
  Kind kind : 4;
  std::uint32_t holds : 28;  // Children, commands and callbacks.
  Life life : 3;
  // A query handed the handle out, and no retain has followed.
  std::uint32_t borrowed : 1;
};
static_assert(sizeof(State) == sizeof(std::uint64_t));

enum Flag : std::uint16_t {
  kHoldsParent = 1 << 0,
  kHasChildren = 1 << 1,
  // The program could tell if its release were delayed.
  kPrompt = 1 << 2,
  // A command may refer to it.
  kUsed = 1 << 3,
  kBound = 1 << 4,  // Has been a kernel argument.
  kArgument = kUsed | kBound,
  kHostBacked = 1 << 5,
  // The object is gone, and a small buffer of the layer's has its address.
  kPlaceholder = 1 << 6,
  kSettled = 1 << 7,  // A user event whose status is set.
  kAwaited = 1 << 8,  // A user event that something waits for.
  // Made by clCreateSubDevicesEXT or clSVMAllocARM, and freed likewise.
  kExtensionFamily = 1 << 9,
  kFreedByLayer = 1 << 10,
  // The driver returned it from a query after the layer had let go.
  kVouched = 1 << 11,
  kHasDetails = 1 << 12,
  kAged = 1 << 13,  // Was already dead at the table's last sweep.
};

// What only some kinds need. Lasts until the record is reused.
struct Details {
  virtual ~Details() = default;
};

struct alignas(64) Record {
  State Load() const {
    return std::bit_cast<State>(state.load(std::memory_order_acquire));
  }
  void Publish(State value) {
    state.store(std::bit_cast<std::uint64_t>(value), std::memory_order_release);
  }

  // Applies `change` to the state atomically, unless it returns false. Release
  // and acquire order each owner's work before the next owner's.
  template <class Change>
  [[gnu::always_inline]] bool Update(Change change) {
    std::uint64_t seen = state.load(std::memory_order_acquire);
    while (true) {
      auto changed = std::bit_cast<State>(seen);
      if (!change(changed)) return false;
      if (state.compare_exchange_weak(
              seen, std::bit_cast<std::uint64_t>(changed),
              std::memory_order_acq_rel, std::memory_order_acquire))
          [[likely]] {
        return true;
      }
    }
  }

  bool Has(Flag flag) const {
    return (flags.load(std::memory_order_acquire) & flag) == flag;
  }
  // Reads first, so that a shared object's cache line is written only once.
  void Mark(Flag flag) {
    if (!Has(flag)) flags.fetch_or(flag);
  }
  // Returns whether it was set.
  bool Clear(Flag flag) {
    return (flags.fetch_and(static_cast<std::uint16_t>(~flag)) & flag) != 0;
  }

  template <class T>
  T* details() const {
    return Has(kHasDetails) ? static_cast<T*>(reinterpret_cast<Details*>(
                                  static_cast<std::uintptr_t>(payload())))
                            : nullptr;
  }

  Relaxed<const void*> key;   // The handle; see AllocationKey for memory.
  std::atomic<Record*> next;  // In the table's chain or its free list.
  // A State. Compilers keep a word in a register, but not an atomic struct.
  std::atomic<std::uint64_t> state;
  Relaxed<Record*> parent;
  Relaxed<Record*> context;  // A context's is itself.
  // The details if there are any. Otherwise a size in bytes, or for an event
  // how many of its queue's commands are done once it is.
  Relaxed<std::uint64_t> payload;
  Relaxed<std::uint32_t> generation;  // Changes when the record is reused.
  Relaxed<report::StackId> made;
  Relaxed<report::StackId> released;
  std::atomic<std::uint16_t> flags;
  Relaxed<Type> type;
  Relaxed<std::uint8_t> driver;
};
static_assert(sizeof(Record) == 64);

// Names one object without keeping it.
struct WeakRef {
  WeakRef() = default;
  explicit WeakRef(Record& object)
      : record(&object), generation(object.generation()) {}

  // Null if the record has been reused since.
  Record* get() const {
    return record != nullptr && record->generation() == generation ? record
                                                                   : nullptr;
  }

  Record* record = nullptr;
  std::uint32_t generation = 0;
};

// SVM and USM pointers share the table with handles, but a driver may put a
// handle where an allocation was, so they get keys of their own.
inline const void* AllocationKey(const void* pointer) {
  return reinterpret_cast<const void*>(
      ~reinterpret_cast<std::uintptr_t>(pointer));
}

// The value that the program knows the object by.
template <class T = void*>
T HandleOf(const Record& record) {
  const bool allocation =
      !Handle<T> && Info(record.type()).kind == Kind::kAllocation;
  return static_cast<T>(const_cast<void*>(
      allocation ? AllocationKey(record.key()) : record.key()));
}

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_RECORD_H_
