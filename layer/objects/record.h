// What the layer knows about one object. Records are reused but never freed,
// so a pointer to one can always be read, with no lock.

#ifndef CLGUARD_LAYER_OBJECTS_RECORD_H_
#define CLGUARD_LAYER_OBJECTS_RECORD_H_

#include <atomic>
#include <bit>
#include <cstdint>

#include "layer/objects/kinds.h"
#include "layer/platform/os/atomics.h"
#include "layer/report/stacks.h"

namespace clguard::objects {

using platform::Relaxed;

// lifetime.h says what these mean, and makes every move between them.
enum class Life : std::uint32_t { kUnused, kHeld, kReleased, kFreed, kDead };

// Everything that decides an object's fate, in one word so that one
// compare-and-swap changes it. A count above zero implies Life::kHeld.
struct alignas(8) State {
  // A count that reaches this stays there, and the object lives until exit.
  static constexpr std::uint32_t kMostCount = (1 << 28) - 1;

  // All of one size, since Windows compilers pack no others together.
  std::uint32_t count : 28;  // The program's references.
  Kind kind : 4;
  std::uint32_t holds : 28;  // Children, commands and callbacks.
  Life life : 3;
  // A query handed the handle out, and no retain has followed.
  std::uint32_t borrowed : 1;
};
static_assert(sizeof(State) == sizeof(std::uint64_t));

// Names a command by its queue's place in a list, 0 for none, and its number.
struct alignas(8) Ticket {
  bool operator<(Ticket other) const {
    return queue != other.queue ? queue < other.queue : number < other.number;
  }

  std::uint64_t queue : 20;
  std::uint64_t number : 44;
};

enum Flag : std::uint16_t {
  kHasDetails = 1 << 0,
  kDeadAtLastSweep = 1 << 1,
  kBlockKnown = 1 << 2,  // The layer will hear when the driver frees it.
  // The program or another API could tell if its release were put off.
  kEndIsVisible = 1 << 3,
  kPutOff = 1 << 4,
  kHostBacked = 1 << 5,
  kOnSeveralQueues = 1 << 6,  // So its ticket is not its only unfinished use.
  // After the layer let go, a query returned it or the program retained it.
  kKeptByDriver = 1 << 7,
  kDone = 1 << 8,     // An event that is known to be complete, or was set.
  kAwaited = 1 << 9,  // A user event that something waits for.
  // Made by clCreateSubDevicesEXT or clSVMAllocARM, and freed likewise.
  kExtensionFamily = 1 << 10,
  kFreedByLayer = 1 << 11,
  // Children inherit this one: it belongs with a graphics API's objects.
  kSharedWithGraphics = 1 << 12,
  kMadeInThisFork = 1 << 13,
  kHasAtomics = 1 << 14,  // SVM through which a kernel and the host can talk.
};

// What only some kinds need. Read it only while the object is Life::kHeld: the
// record's next object deletes it.
struct Details {
  virtual ~Details() = default;
};

struct alignas(64) Record {
  State Load() const {
    return std::bit_cast<State>(state.load(std::memory_order_acquire));
  }

  bool Has(Flag flag) const {
    return (flags.load(std::memory_order_acquire) & flag) != 0;
  }
  // Reads first, so that a shared object's cache line is written only once.
  void Mark(Flag flag) {
    if (!Has(flag)) flags.fetch_or(flag);
  }
  void Clear(Flag flag) { flags.fetch_and(static_cast<std::uint16_t>(~flag)); }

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
  Relaxed<Record*> parent;  // Held, for as long as this is set.
  // The last command that uses it. For an event, its own.
  Relaxed<Ticket> ticket;
  // The details if there are any. Otherwise a size in bytes, a user event's
  // status, or how many of its queue's commands are done once an event is.
  Relaxed<std::uint64_t> payload;
  Relaxed<std::uint32_t> generation;  // Changes when the record is reused.
  platform::Tally<std::uint16_t> arguments;  // Of live kernels, that name it.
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
