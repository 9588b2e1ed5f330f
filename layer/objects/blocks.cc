#include "layer/objects/blocks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "layer/objects/drivers.h"
#include "layer/objects/table.h"

namespace clguard::objects {
namespace {

using blocks_internal::Layout;
using blocks_internal::LayoutOf;
using platform::Address;
using platform::FreeCall;
using platform::Guard;
using Status = Layout::Status;

struct Heap {
  Relaxed<bool> hooked;
  Relaxed<bool> has_freed;  // An object, at least once.
};
constinit std::array<Heap, blocks_internal::layouts.size()> heaps{};
constinit Relaxed<bool> hooks_wanted;

// The distinct offsets of all layouts. The count publishes each one.
constinit std::array<Relaxed<std::uint16_t>, 32> offsets{};
constinit std::atomic<std::size_t> offset_count = 0;
constinit std::atomic<bool> stopped = false;

struct KeptBlock {
  FreeCall call;
  WeakRef object;
};
struct Ring {
  std::array<KeptBlock, kKeptBlocks> blocks;
  std::size_t oldest;
};
using Rings = std::array<Ring, kTypes.size()>;
// The first caller, often the only one, has its own and needs no lock.
constinit Rings first_callers_rings{};
constinit Rings other_rings ABSL_GUARDED_BY(locks::blocks){};

[[gnu::noinline]] KeptBlock SwapLocked(std::size_t type, KeptBlock block) {
  const Guard guard(locks::blocks);
  Ring& ring = other_rings[type];
  return std::exchange(ring.blocks[ring.oldest++ % kKeptBlocks], block);
}

// Frees the oldest block of the type in its place.
[[gnu::noinline, gnu::flatten]] void Keep(void* block, std::uintptr_t second,
                                          std::uintptr_t third,
                                          FreeCall::Function* function,
                                          Record& record) {
  KeptBlock kept{{function, block, second, third}, WeakRef(record)};
  const auto type = static_cast<std::size_t>(record.type());
  Heap& heap = heaps[record.driver()];
  if (!NoteFreed(record)) return kept.call();
  if (!heap.has_freed()) heap.has_freed.Set(true);
  if (platform::is_first_caller) [[likely]] {
    Ring& ring = first_callers_rings[type];
    std::swap(kept, ring.blocks[ring.oldest++ % kKeptBlocks]);
  } else {
    kept = SwapLocked(type, kept);
  }
  NoteAddressFree(kept.object);
  if (kept.call.block != nullptr) kept.call();
}

// An earlier object of another type may have had the same block.
[[gnu::always_inline]] inline bool LiesAt(const Record& record,
                                          std::uint16_t offset) {
  return record.Has(kBlockKnown) && record.Load().life == Life::kReleased &&
         LayoutOf(record.driver(), record.type()).offset() == offset;
}

template <Record* (*kFind)(const void*)>
[[gnu::always_inline]] inline Record* ObjectIn(void* block) {
  for (std::size_t i = offset_count.load(std::memory_order_acquire); i-- > 0;) {
    const std::uint16_t offset = offsets[i]();
    Record* const record = kFind(static_cast<char*>(block) + offset);
    if (record != nullptr && LiesAt(*record, offset)) return record;
  }
  return nullptr;
}

[[gnu::cold, gnu::noinline]] void OnFreeWhileRecordsMove(
    void* block, std::uintptr_t second, std::uintptr_t third,
    FreeCall::Function* function) {
  Record* const record = ObjectIn<Find>(block);
  record != nullptr ? Keep(block, second, third, function, *record)
                    : function(block, second, third);
}

// Runs for every free in a driver's library. Most cost one lookup that misses.
// Each way out is a jump, so it saves no registers.
void OnFree(void* block, std::uintptr_t second, std::uintptr_t third,
            FreeCall::Function* function) {
  const std::uint32_t moves = Moves();
  if (Record* record = ObjectIn<Peek>(block)) {
    return Keep(block, second, third, function, *record);
  }
  if (!IsMissCertain(moves)) [[unlikely]] {
    return OnFreeWhileRecordsMove(block, second, third, function);
  }
  function(block, second, third);
}

[[gnu::cold]] void Learn(Layout& layout, const void* handle) {
  // Anything further in, or larger, is a pool. This also bounds what is kept.
  constexpr std::size_t kFurthest = 1024;
  constexpr std::size_t kLargest = 64 << 10;
  constexpr std::uint8_t kMostTries = 8;
  const platform::AllocationLog* log = platform::AllocationLog::Current();
  if (log == nullptr) return;
  const auto address = reinterpret_cast<Address>(handle);
  const auto block = log->BlockAround(address);

  const Guard guard(locks::blocks);
  if (layout.status != Status::kSought || stopped) return;
  if (!block || address - block->start > kFurthest || block->size > kLargest ||
      offset_count == offsets.size()) {
    layout.tries.Set(static_cast<std::uint8_t>(layout.tries() + 1));
    if (layout.tries() == kMostTries) layout.status = Status::kNotFound;
    return;
  }
  const auto offset = static_cast<std::uint16_t>(address - block->start);
  if (std::none_of(offsets.begin(), offsets.begin() + offset_count,
                   [&](const auto& known) { return known() == offset; })) {
    offsets[offset_count].Set(offset);
    ++offset_count;
  }
  layout.offset.Set(offset);
  layout.status = Status::kKnown;
}

}  // namespace

void HookDriverHeaps() {
  hooks_wanted.Set(true);
  for (const Driver& driver : Drivers()) {
    heaps[DriverIndex(driver.platform)].hooked.Set(
        platform::HookHeap(driver.code, OnFree));
  }
}

void StopKeepingBlocks() {
  stopped = true;
  offset_count = 0;
}

Record* Track(Birth&& birth) {
  Layout& layout =
      LayoutOf(birth.parent != nullptr ? birth.parent->driver() : birth.driver,
               birth.type);
  if (layout.status == Status::kSought) [[unlikely]] {
    Learn(layout, birth.key);
  }
  // An address that comes back with no free in between came from a pool.
  if (const Record* old = Peek(birth.key);
      old && old->Load().life == Life::kReleased && old->Has(kBlockKnown))
      [[unlikely]] {
    LayoutOf(old->driver(), old->type()).status = Status::kPooled;
  }
  if (layout.status == Status::kKnown) birth.flags |= kBlockKnown;
  return Register(std::move(birth));
}

bool IsFreeSeen(const Record& record) {
  return record.Has(kBlockKnown) && heaps[record.driver()].has_freed() &&
         offset_count != 0 &&
         LayoutOf(record.driver(), record.type()).status == Status::kKnown;
}

std::string WhyFreesAreUnseen(std::uint8_t driver) {
  if (!hooks_wanted()) return "the hooks are off, or the layer only observes";
  if (!heaps[driver].hooked()) {
    return "its library imports no heap functions that can be redirected";
  }
  std::string types;
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    const Layout& layout = LayoutOf(driver, static_cast<Type>(i));
    const Status status = layout.status;
    if (status != Status::kKnown &&
        (status != Status::kSought || layout.tries() != 0)) {
      types.append(types.empty() ? "" : ", ").append(kTypes[i].name);
    }
  }
  return types.empty() ? types
                       : absl::StrCat(
                             "it pools these, or allocates them in "
                             "another library: ",
                             types);
}

}  // namespace clguard::objects
