// What the layer knows about one object. Records are reused but never freed,
// so a pointer to one can always be read, with no lock.

#ifndef CLGUARD_LAYER_OBJECTS_RECORD_H_
#define CLGUARD_LAYER_OBJECTS_RECORD_H_

#include <atomic>
#include <bit>
#include <cstdint>

#include "layer/objects/kinds.h"
#include "layer/objects/point.h"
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

enum Flag : std::uint16_t {
  kDeadAtLastSweep = 1 << 0,
  kBlockKnown = 1 << 1,  // The layer will hear when the driver frees it.
  // The program or another API could tell if its release were put off.
  kEndIsVisible = 1 << 2,
  kPutOff = 1 << 3,
  // An allocation, or a memory object on the program's own memory.
  kHasHostSide = 1 << 4,
  kOnSeveralLanes = 1 << 5,  // So its point is not its only unfinished use.
  // The driver may keep it for a reason that the layer does not count: a query
  // returned it after its release, or a callback or a command buffer has it.
  kKeptByDriver = 1 << 6,
  // What the program has learnt of an event, or has set it to.
  kComplete = 1 << 7,
  kFailed = 1 << 8,
  // Made by clCreateSubDevicesEXT or clSVMAllocARM, and freed likewise.
  kExtensionFamily = 1 << 9,
  kFreedByLayer = 1 << 10,
  // Children inherit this one: it belongs with a graphics API's objects.
  kSharedWithGraphics = 1 << 11,
  kMadeInThisFork = 1 << 12,
  // An allocation that the host can use while a kernel does.
  kSharedWithHost = 1 << 13,
  kWasMapped = 1 << 14,
  // A context that a query of a child returned after its last release.
  kHandedBack = 1 << 15,
};

// What only some kinds need. Read it only while the object is Life::kHeld: the
// record's next object deletes it.
struct Details {
  virtual ~Details() = default;
};

// An object's size in bytes, or its details, in one word.
class SizeOrDetails {
 public:
  SizeOrDetails() = default;
  explicit SizeOrDetails(std::uint64_t size) : word_(size << 1 | 1) {}
  explicit SizeOrDetails(Details* details)
      : word_(reinterpret_cast<std::uintptr_t>(details)) {}

  // Zero or null if it is the other.
  std::uint64_t size() const { return (word_ & 1) != 0 ? word_ >> 1 : 0; }
  Details* details() const {
    return reinterpret_cast<Details*>(
        static_cast<std::uintptr_t>((word_ & 1) != 0 ? 0 : word_));
  }

 private:
  std::uint64_t word_ = 0;
};

struct alignas(64) Record {
  State Load() const {
    return std::bit_cast<State>(state.load(std::memory_order_acquire));
  }

  bool Has(Flag flag) const { return (flags.load() & flag) != 0; }
  // Reads first, so that a shared object's cache line is written only once.
  void Mark(Flag flag) {
    if (!Has(flag)) flags.fetch_or(flag);
  }
  void Clear(Flag flag) { flags.fetch_and(static_cast<std::uint16_t>(~flag)); }

  template <class T>
  T* details() const {
    return static_cast<T*>(extra().details());
  }

  Relaxed<const void*> key;   // The handle; see AllocationKey for memory.
  std::atomic<Record*> next;  // In the table's chain or its free list.
  // A State. Compilers keep a word in a register, but not an atomic struct.
  std::atomic<std::uint64_t> state;
  Relaxed<Record*> parent;  // Held, for as long as this is set.
  // The last command that keeps it. For an event, that is its own point.
  std::atomic<Point> point;
  Relaxed<SizeOrDetails> extra;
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
  WeakRef(Record* object, std::uint32_t of_generation)
      : record(object), generation(of_generation) {}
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
