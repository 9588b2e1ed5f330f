#include "layer/objects/table.h"

#include <algorithm>
#include <array>

#include "layer/platform/lock.h"

namespace clguard::objects {
namespace {

using platform::Guard;
using platform::Lock;
using table_internal::Bucket;

constexpr std::size_t kRecordsPerChunk = 255;

struct Chunk {
  std::array<Record, kRecordsPerChunk> records;
  Chunk* older = nullptr;
};

constinit std::atomic<Chunk*> chunks = nullptr;

// The rest is guarded by Lock::kTable.
constinit Record* free_list = nullptr;
constinit std::size_t linked = 0;
constinit std::size_t linked_since_sweep = 0;
// A reader may still be in an outgrown array. Together they are smaller than
// the current one.
constinit std::array<std::atomic<Record*>*, 64> bucket_arrays{};
constinit std::size_t bucket_array_count = 0;

void Push(std::atomic<Record*>& chain, Record& record) {
  record.next.store(chain.load(std::memory_order_relaxed),
                    std::memory_order_release);
  chain.store(&record, std::memory_order_release);
}

void Unlink(Record& record) {
  for (std::atomic<Record*>* link = &Bucket(record.key()); *link != nullptr;
       link = &link->load()->next) {
    if (*link == &record) {
      *link = record.next.load();
      --linked;
      return;
    }
  }
}

void AddToFreeList(Record& record) {
  record.next.store(free_list, std::memory_order_release);
  free_list = &record;
}

bool IsReusable(State state) {
  return state.holds == 0 &&
         (state.life == Life::kDead || state.life == Life::kLingering);
}

// Makes the caller the record's only owner.
bool TakeOver(Record& record) {
  return record.Update([](State& state) {
    if (!IsReusable(state)) return false;
    state = State{};
    return true;
  });
}

void Reset(Record& record) {
  delete record.details<Details>();
  record.flags.store(0, std::memory_order_relaxed);
  record.generation.Set(record.generation() + 1);
}

// A lingering buffer is waiting for its destructor callback.
bool IsForgettable(State state) {
  return IsReusable(state) &&
         (state.life == Life::kDead || state.kind != Kind::kMem);
}

// Once enough objects have died since the last sweep, forgets those that were
// dead before it. This needs no bookkeeping when an object dies.
void Sweep() {
  linked_since_sweep = 0;
  std::size_t young = 0;
  ForEachRecord([&](Record& record) {
    young += IsForgettable(record.Load()) && !record.Has(kAged);
  });
  if (young < kRememberedDead) return;
  ForEachRecord([&](Record& record) {
    if (!IsForgettable(record.Load())) return;
    if (!record.Has(kAged)) {
      record.Mark(kAged);
    } else if (TakeOver(record)) {
      Unlink(record);
      Reset(record);
      record.key.Set(nullptr);
      AddToFreeList(record);
    }
  });
}

void Grow() {
  const std::size_t old_size = table_internal::mask + 1;
  const std::size_t new_mask = old_size * 2 - 1;
  auto* grown = new std::atomic<Record*>[new_mask + 1]();
  bucket_arrays[bucket_array_count++] = grown;
  for (std::size_t i = 0; i < old_size; ++i) {
    for (Record* record = table_internal::buckets.load()[i]; record;) {
      Record* const next = record->next;
      Push(grown[table_internal::Hash(record->key()) & new_mask], *record);
      record = next;
    }
  }
  table_internal::buckets = grown;
  table_internal::mask = new_mask;
}

Record& LinkNew(const void* key) {
  if (linked > table_internal::mask) Grow();
  if (free_list == nullptr &&
      linked_since_sweep >= std::max(kRememberedDead, linked / 2)) {
    Sweep();
  }
  if (free_list == nullptr) {
    auto* chunk = new Chunk;
    std::for_each(chunk->records.rbegin(), chunk->records.rend(),
                  AddToFreeList);
    chunk->older = chunks;
    chunks = chunk;
  }
  Record& record = *free_list;
  free_list = record.next;
  record.key.Set(key);
  Push(Bucket(key), record);
  ++linked;
  ++linked_since_sweep;
  return record;
}

[[gnu::noinline]] Claimed ClaimLocked(const void* key) {
  const Guard guard(Lock::kTable);
  if (Record* record = Peek(key)) {
    if (TakeOver(*record)) {
      Reset(*record);
      return {record, true};
    }
    if (record->Load().Referenced()) return {record, false};
    // Children of the old object still hold its record. A sweep collects it.
    Unlink(*record);
  }
  return {&LinkNew(key), true};
}

}  // namespace

namespace table_internal {

Record* FindLocked(const void* key) {
  if (key == nullptr) return nullptr;
  const Guard guard(Lock::kTable);
  return Peek(key);
}

}  // namespace table_internal

Claimed Claim(const void* key) {
  if (Record* record = Peek(key); record != nullptr && TakeOver(*record)) {
    if (record->key() == key) [[likely]] {
      Reset(*record);
      return {record, true};
    }
    // Swept and reused for another address since the lookup.
    record->Publish(State::Of(Info(record->type()).kind, Life::kDead));
  }

  return ClaimLocked(key);
}

void ForEachRecord(absl::FunctionRef<void(Record&)> visit) {
  for (Chunk* chunk = chunks; chunk != nullptr; chunk = chunk->older) {
    for (Record& record : chunk->records) visit(record);
  }
}

}  // namespace clguard::objects
