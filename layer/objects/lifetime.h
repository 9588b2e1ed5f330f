// Counts objects, and decides when the driver hears of it.
//
// The layer owns exactly one driver reference per object, whatever the
// program's count. It lets go when the count is zero and nothing holds the
// object:
//
//   kHeld -> kDelayed -> kLingering -> kDead
//            quarantine  released, but the driver may still keep it
//
// In observe mode the same states are followed, but the layer owns nothing and
// calls no driver: the program's own retains and releases are forwarded.

#ifndef CLGUARD_LAYER_OBJECTS_LIFETIME_H_
#define CLGUARD_LAYER_OBJECTS_LIFETIME_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "layer/objects/record.h"

namespace clguard::objects {

// Copied from the settings, for the call path.
struct Options {
  Relaxed<bool> observing;
  Relaxed<bool> stack_when_made;
  Relaxed<bool> stack_when_released;
};
inline constinit Options options;

// Keeps the layer's reference to an object, if it still has one. Letting go
// may call the driver, so no lock may be held then.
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

  explicit operator bool() const { return record_ != nullptr; }
  Record* get() const { return record_; }
  Record& operator*() const { return *record_; }
  Record* operator->() const { return record_; }

  // For a hold that is kept in a flag instead.
  static bool Take(Record& record);
  static void LetGo(Record& record);

 private:
  Record* record_ = nullptr;
};

// Of an object with several parents: a context's sub-devices, or a command
// buffer's queues.
struct ParentDetails : Details {
  std::vector<Record*> parents;  // Held while kHoldsParent is set.
  std::uint64_t error_callback = 0;
};

// Of a memory object on the program's own memory.
struct HostDetails : Details {
  HostDetails(const void* start, std::uint64_t size)
      : pointer(start), bytes(size) {}
  const void* pointer;
  std::uint64_t bytes;
};

// The size of a memory object or an allocation, else 0.
std::uint64_t Bytes(const Record& record);

struct Birth {
  Type type;
  const void* key;
  Record* parent = nullptr;  // Also gives the context and the driver.
  std::uint16_t flags = 0;
  std::uint64_t payload = 0;
  std::unique_ptr<Details> details = nullptr;
  std::uint8_t driver = 0;  // If there is no parent.
};

// Records an object that the driver just gave the program. Null if memory ran
// out; the object is then one that the layer never saw.
Record* Register(Birth birth);

// How many objects of a type the program has made.
std::uint64_t CreatedCount(Type type);
void CountCreation(Type type);

// The common cases of retain and release, which touch nothing but the state.
inline bool TryRetain(Record& record, Kind kind) {
  return record.Update([kind](State& state) {
    if (state.kind != kind || state.count == 0) return false;
    if (state.count != State::kMostCount) ++state.count;
    state.borrowed = false;
    return true;
  });
}

inline bool TryReleaseNotLast(Record& record, Kind kind) {
  return record.Update([kind](State& state) {
    if (state.kind != kind || state.count < 2) return false;
    if (state.count != State::kMostCount) --state.count;
    return true;
  });
}

// Returns false if the count was zero already.
bool Release(Record& record, Kind kind);

// A retain at count zero of an object that still exists.
void Revive(Record& record);

// Gives a delayed object back to the driver.
void Drop(Record& record);

// Marks the object dead without telling the driver, which frees it by other
// means. Returns false if the layer had no reference to it. The caller then
// calls LeaveParents.
bool Disown(Record& record);
void LeaveParents(Record& record);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_LIFETIME_H_
