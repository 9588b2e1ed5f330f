// Finds records by address. A lookup takes no lock and writes nothing. A dead
// object's record stays in the table, so that its handle is known to be dead
// and so that the next object at that address can move in without a lock.

#ifndef CLGUARD_LAYER_OBJECTS_TABLE_H_
#define CLGUARD_LAYER_OBJECTS_TABLE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "layer/objects/record.h"
#include "layer/platform/os/lock.h"

namespace clguard::objects {

namespace locks = platform::locks;

namespace table_internal {

inline constinit std::array<std::atomic<Record*>, 2048> first_buckets{};

// A mask that belongs to an older, smaller array is always safe to use, so the
// array is published first and read last.
inline constinit std::atomic<std::atomic<Record*>*> buckets =
    first_buckets.data();
inline constinit std::atomic<std::size_t> mask = first_buckets.size() - 1;
// Odd while records move between chains.
inline constinit std::atomic<std::uint32_t> moves = 0;

// Neighbours in a page get neighbouring buckets, which spares a cache miss
// when a program makes many objects in a row.
[[gnu::always_inline]] inline std::size_t Hash(const void* key) {
  const std::uint64_t address = reinterpret_cast<std::uintptr_t>(key);
  return static_cast<std::size_t>(((address >> 12) * 0x9E3779B97F4A7C15 >> 32) +
                                  (address >> 6));
}

[[gnu::always_inline]] inline std::atomic<Record*>& Bucket(const void* key) {
  const std::size_t index = Hash(key) & mask.load(std::memory_order_acquire);
  return buckets.load(std::memory_order_acquire)[index];
}

[[gnu::cold]] Record* FindLocked(const void* key);

}  // namespace table_internal

// May miss while another thread moves records between chains.
[[gnu::always_inline]] inline Record* Peek(const void* key) {
  // Acquire pairs with the store that linked each record.
  Record* record = table_internal::Bucket(key).load(std::memory_order_acquire);
  while (record != nullptr && record->key() != key) [[unlikely]] {
      record = record->next.load(std::memory_order_acquire);
    }
  return record;
}

// A reader that has seen a moved link sees the count that came before it.
inline std::uint32_t Moves() {
  return table_internal::moves.load(std::memory_order_acquire);
}
// `before` is Moves() from before the Peek.
inline bool IsMissCertain(std::uint32_t before) {
  return before % 2 == 0 && Moves() == before;
}

[[gnu::always_inline]] inline Record* Find(const void* key) {
  const std::uint32_t before = Moves();
  Record* const record = Peek(key);
  return record != nullptr || IsMissCertain(before)
             ? record
             : table_internal::FindLocked(key);
}

// Adds a record in Life::kUnused, in the place of any with that key. Throws
// std::bad_alloc.
Record& Link(const void* key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::table);

// Now and then, when Link would otherwise need more memory.
bool IsSweepDue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::table);
// Takes a record in Life::kUnused out, for Link to use again.
void Recycle(Record& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::table);

// Takes no lock. Visits unused records too.
void ForEachRecord(absl::FunctionRef<void(Record&)> visit);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_TABLE_H_
