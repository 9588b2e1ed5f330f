// Drivers reuse a freed address almost every time, so a stale handle usually
// names someone else's live object. A handle points into a heap block, so the
// layer keeps that block for a while once the driver has freed it. The driver
// gets its release at once, and no correct code can tell that a free was late.

#ifndef CLGUARD_LAYER_OBJECTS_BLOCKS_H_
#define CLGUARD_LAYER_OBJECTS_BLOCKS_H_

#include <optional>
#include <string>

#include "layer/objects/lifetime.h"
#include "layer/objects/table.h"
#include "layer/platform/hooks/heap_hooks.h"

namespace clguard::objects {

// For each type of object.
inline constexpr std::size_t kKeptBlocks = 256;

// Starts hearing of the frees of every driver that is known by now.
void HookDriverHeaps();
// From now on frees pass by without a look at the records, or a lock.
void StopKeepingBlocks();

namespace blocks_internal {

// Where a handle lies in its block, for one driver and type.
struct Layout {
  enum class Status : std::uint8_t { kSought, kKnown, kNotFound, kPooled };
  std::atomic<Status> status;  // Publishes the offset.
  Relaxed<std::uint8_t> tries;
  Relaxed<std::uint16_t> offset;
};
inline constinit std::array<std::array<Layout, kTypes.size()>, 256> layouts{};

inline Layout& LayoutOf(std::uint8_t driver, Type type) {
  return layouts[driver][static_cast<std::size_t>(type)];
}

}  // namespace blocks_internal

// Spans a driver's call that may make an object, until Track has it. The layer
// learns a type's layout from the first few, by finding the handle inside a
// block that the call allocated. A neighbour can then never be taken for it.
class BlockSearch {
 public:
  // `relative` is any object of the same driver, or null if none is known.
  BlockSearch(Type type, const Record* relative) {
    if (relative == nullptr ||
        blocks_internal::LayoutOf(relative->driver(), type).status ==
            blocks_internal::Layout::Status::kSought) [[unlikely]] {
      log_.emplace();
    }
  }

 private:
  std::optional<platform::AllocationLog> log_;
};

// Registers an object whose handle came from a driver.
[[gnu::noinline]] Record* Track(Birth&& birth);

// Whether such an object needs no BlockSearch.
inline bool IsLayoutKnown(Type type, const Record& parent) {
  return blocks_internal::LayoutOf(parent.driver(), type).status ==
         blocks_internal::Layout::Status::kKnown;
}

// Track, for one of those that has no details.
[[gnu::always_inline]] inline void TrackPlain(Type type, const void* handle,
                                              Record& parent,
                                              std::uint64_t size) {
  Record* const old = Peek(handle);
  if (old == nullptr || !TryRegisterPlain(*old, type, handle, parent,
                                          kBlockKnown, size)) [[unlikely]] {
    Track({type, handle, &parent, 0, size});
  }
}

// Whether the driver would not give the object's address to another one
// without the layer hearing of it.
bool IsFreeSeen(const Record& record);

// A sentence, or nothing if there is no sign of it.
std::string WhyFreesAreUnseen(std::uint8_t driver);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_BLOCKS_H_
