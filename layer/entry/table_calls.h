// The path of a call on the table route: the loader, Front, the layer, Below,
// and the driver's own function.

#ifndef CLGUARD_LAYER_ENTRY_TABLE_CALLS_H_
#define CLGUARD_LAYER_ENTRY_TABLE_CALLS_H_

#include <array>
#include <atomic>
#include <span>
#include <utility>

#include "layer/api/dispatch.h"
#include "layer/platform/os/modules.h"

namespace clguard::entry {

using Slots = std::array<void*, api::kSlotCount>;

// A driver's table, or the one that a loader keeps for it. It does not change
// once `table_count` includes it.
struct Table {
  void** live = nullptr;  // What the driver's objects point to.
  // How many slots its version promises. What lies beyond may be other data.
  std::size_t size = 0;
  Slots original{};
  std::pair<platform::Address, platform::Address> code;  // Its library's.
};

inline constexpr std::size_t kMostTables = 16;
inline constinit std::array<Table, kMostTables> tables{};
inline constinit std::atomic<std::size_t> table_count = 0;

inline std::span<const Table> Tables() {
  return {tables.data(), table_count.load(std::memory_order_acquire)};
}

inline const Table* TableAt(void** live) {
  for (const Table& table : Tables()) {
    if (table.live == live) return &table;
  }
  return nullptr;
}

// Until this is set, Front passes every call straight on.
inline constinit std::atomic<bool> tables_guarded = false;

// The target of the loader that started the layer, or nulls.
inline constinit Slots loader_below{};

// What to write into the table at `index`. Null for a slot to leave alone.
Slots FrontsFor(std::size_t index);

// The layer's way to the drivers.
objects::Dispatch RouteBelow();

// The driver of `maker` gave an object that has a table of its own.
[[gnu::cold]] void TakeFurtherTable(void** live, const Table& maker);

// Called for each device or context that is asked for through a table.
void OnPlatformCall();

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_TABLE_CALLS_H_
