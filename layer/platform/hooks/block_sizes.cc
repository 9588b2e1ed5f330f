// Blocks whose sizes have one order of magnitude, 2^k, differ in start >> k.
// That and k pick a slot, so a lookup tries three slots for each order. Where
// two blocks collide, the smaller is forgotten.

#include "layer/platform/hooks/block_sizes.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>

#include "layer/platform/os/atomics.h"

namespace clguard::platform {
namespace {

constexpr int kSlotBits = 18;

// Threads may write one at once, which the sum shows.
struct SizeSlot {
  std::atomic<Address> start;
  std::atomic<std::size_t> size;
  std::atomic<std::size_t> room;
  std::atomic<Address> sum;
};
constinit std::atomic<SizeSlot*> size_slots = nullptr;

// Where the blocks of one order have lain. Memory that is no heap block then
// costs few lookups.
class Reach {
 public:
  bool Has(Address address) const {
    return low_ <= address && address <= high_();
  }
  void Include(Address start, Address end) {
    for (Address old = low_;
         start < old && !low_.compare_exchange_weak(old, start);) {
    }
    high_.Raise(end);
  }

 private:
  std::atomic<Address> low_ = UINTPTR_MAX;
  Watermark high_;
};
constinit std::array<Reach, 8 * sizeof(Address)> reaches;

Reach& ReachOf(int order) { return reaches[static_cast<unsigned>(order)]; }

int OrderOf(std::size_t room) {
  return static_cast<int>(std::bit_width(room | 1)) - 1;
}

SizeSlot& SlotFor(Address cell, int order) {
  // Neighbours get neighbouring slots.
  const std::uint64_t page =
      (std::uint64_t{cell} >> 6) * 64 + static_cast<unsigned>(order);
  return size_slots.load(std::memory_order_acquire)
      [((page * 0x9E3779B97F4A7C15 >> (64 - kSlotBits)) + cell % 64) %
       (std::size_t{1} << kSlotBits)];
}

Address SumOf(const SizedBlock& block) {
  return block.start + 3 * block.size + 5 * block.room;
}

std::optional<SizedBlock> BlockIn(const SizeSlot& slot) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const SizedBlock block{{slot.start.load(kRelaxed), slot.size.load(kRelaxed)},
                         slot.room.load(kRelaxed)};
  return block.start != 0 && slot.sum.load(kRelaxed) == SumOf(block)
             ? std::optional(block)
             : std::nullopt;
}

}  // namespace

void KeepBlockSizes() {
  if (KeepsBlockSizes()) return;
  size_slots = static_cast<SizeSlot*>(
      std::calloc(std::size_t{1} << kSlotBits, sizeof(SizeSlot)));
}

bool KeepsBlockSizes() {
  return size_slots.load(std::memory_order_relaxed) != nullptr;
}

void NoteBlock(const SizedBlock& block) {
  const int order = OrderOf(block.room);
  SizeSlot& slot = SlotFor(block.start >> order, order);
  if (const auto old = BlockIn(slot); old && old->room / 2 > block.room) return;
  ReachOf(order).Include(block.start, block.start + block.size);
  slot.start.store(block.start, std::memory_order_relaxed);
  slot.size.store(block.size, std::memory_order_relaxed);
  slot.room.store(block.room, std::memory_order_relaxed);
  slot.sum.store(SumOf(block), std::memory_order_relaxed);
}

void ForgetBlock(Address start, std::size_t room) {
  const int order = OrderOf(room);
  SizeSlot& slot = SlotFor(start >> order, order);
  if (slot.start.load(std::memory_order_relaxed) == start) {
    slot.start.store(0, std::memory_order_relaxed);
  }
}

std::optional<SizedBlock> BlockThatEndsIn(Address start, Address end) {
  constexpr int kOrders = sizeof(Address) == 4 ? 31 : 40;
  if (!KeepsBlockSizes()) return std::nullopt;
  std::optional<SizedBlock> found;
  for (int turn = 0; turn < kOrders; ++turn) {
    // Those that are large enough come first.
    const int order = (OrderOf(end - start) + turn) % kOrders;
    if (!ReachOf(order).Has(start)) continue;
    for (Address back = 0; back < 3; ++back) {
      const auto block = BlockIn(SlotFor((start >> order) - back, order));
      if (!block || start < block->start ||
          (start - block->start >= block->size && start != block->start)) {
        continue;
      }
      if (end - block->start <= block->size) return std::nullopt;
      if (!found && MayStillBeAllocated(*block)) found = block;
    }
  }
  if (!found) found = UnlistedBlockAt(start);
  return found && end - found->start > found->size ? found : std::nullopt;
}

}  // namespace clguard::platform
