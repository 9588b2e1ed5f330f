#include "layer/objects/quarantine.h"

#include <array>

#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/queue_work.h"
#include "layer/objects/table.h"
#include "layer/platform/lock.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;
using platform::Lock;

// Memory objects get 12 of the quarantine's 16 MiB. The rest is for the other
// kinds, whose size no query gives.
constexpr std::uint64_t kMostBytes = 12 << 20;
constexpr std::uint64_t kMostBytesEach = 4 << 20;
constexpr std::size_t kSlots = 256;

constexpr std::size_t Capacity(Kind kind) {
  switch (kind) {
    case Kind::kProgram:  // Holds compiled code.
      return 32;
    case Kind::kQueue:  // May hold a thread or a hardware queue.
      return 8;
    case Kind::kContext:  // May hold hundreds of MiB of a GPU.
    case Kind::kCommandBuffer:
    case Kind::kSemaphore:
    case Kind::kAllocation:
      return 0;
    default:
      return kSlots;
  }
}

struct Entry {
  Record* record;  // Null once evicted out of turn.
  std::uint32_t generation;
  std::uint32_t bytes;
};

// First in, first out.
struct Ring {
  Entry& At(std::size_t position) { return entries[position % kSlots]; }

  Entry Remove(std::size_t position) {
    const Entry entry = std::exchange(At(position), {});
    bytes -= entry.bytes;
    return entry;
  }

  std::array<Entry, kSlots> entries;
  std::size_t begin;
  std::size_t end;
  std::uint64_t bytes;
};

constinit std::array<Ring, kKinds.size()> rings{};
constinit std::atomic<int> awaited_releases = 0;

Ring& RingOf(Kind kind) { return rings[static_cast<std::size_t>(kind)]; }

// An entry outlasts a revival, so it may no longer mean what it did.
void DropEntry(const Entry& entry) {
  if (entry.record && entry.record->generation() == entry.generation) {
    Drop(*entry.record);
  }
}

template <class Predicate>
bool Evict(Kind kind, Predicate wanted) {
  std::array<Entry, kSlots> evicted;
  std::size_t count = 0;
  {
    const Guard guard(Lock::kQuarantine);
    Ring& ring = RingOf(kind);
    for (std::size_t i = ring.begin; i != ring.end; ++i) {
      if (ring.At(i).record != nullptr && wanted(*ring.At(i).record)) {
        evicted[count++] = ring.Remove(i);
      }
      if (i == ring.begin && ring.At(i).record == nullptr) ++ring.begin;
    }
  }
  for (std::size_t i = 0; i < count; ++i) DropEntry(evicted[i]);
  return count != 0;
}

// Children first.
template <class Predicate>
bool EvictFromContexts(Predicate wanted) {
  bool any = false;
  for (const Kind kind :
       {Kind::kEvent, Kind::kKernel, Kind::kProgram, Kind::kSampler,
        Kind::kAccelerator, Kind::kMem, Kind::kQueue}) {
    any |= Evict(kind, wanted);
  }
  return any;
}

bool Anything(const Record& /*record*/) { return true; }

bool IsInvisibleNow(const Record& record, Kind kind) {
  // Nothing would evict it from a context that is already gone.
  const Record* context = record.context();
  if (kind != Kind::kDevice &&
      (context == nullptr || context->Load().life != Life::kHeld)) {
    return false;
  }
  if (kind == Kind::kQueue) return !WorkOf(record).NeedsRealRelease();
  return (kind != Kind::kKernel && kind != Kind::kEvent) ||
         awaited_releases.load(std::memory_order_relaxed) == 0;
}

}  // namespace

bool FitsQuarantine(const Record& record) {
  return !record.Has(kPrompt) && Bytes(record) <= kMostBytesEach;
}

bool Delay(Record& record, Kind kind) {
  if (Capacity(kind) == 0 || !FitsQuarantine(record) ||
      !IsInvisibleNow(record, kind)) {
    return false;
  }
  const Entry entry{&record, record.generation(),
                    static_cast<std::uint32_t>(Bytes(record))};
  Ring& ring = RingOf(kind);
  for (bool added = false; !added;) {
    Entry oldest{};
    {
      const Guard guard(Lock::kQuarantine);
      const auto has_room = [&] {
        return ring.end - ring.begin < Capacity(kind) &&
               ring.bytes + entry.bytes <= kMostBytes;
      };
      if (!has_room()) oldest = ring.Remove(ring.begin++);
      added = has_room();
      if (added) {
        ring.At(ring.end++) = entry;
        ring.bytes += entry.bytes;
      }
    }
    DropEntry(oldest);
  }
  return true;
}

void EvictChildren(const Record& parent) {
  const auto is_child = [&](const Record& record) {
    return record.parent() == &parent || record.context() == &parent;
  };
  switch (const Kind kind = Info(parent.type()).kind) {
    case Kind::kContext:
      EvictFromContexts(is_child);
      break;
    case Kind::kQueue:
      Evict(Kind::kEvent, is_child);
      break;
    case Kind::kProgram:
      Evict(Kind::kKernel, is_child);
      break;
    default:
      Evict(kind, is_child);
  }
}

bool EvictAll() {
  const bool any = EvictFromContexts(Anything);
  return Evict(Kind::kDevice, Anything) || any;
}

void BeginAwaitedRelease() { ++awaited_releases; }

void EndAwaitedRelease() { --awaited_releases; }

void EvictMemoryHolders() {
  Evict(Kind::kEvent, Anything);
  Evict(Kind::kKernel, Anything);
}

void OccupyAddress(const Remains& remains) {
  // Creating anything in a context that the program has released would be a
  // new risk for no gain.
  const Hold context(remains.context);
  if (!context || context->Load().count == 0) return;
  cl_mem buffer = next.clCreateBuffer(HandleOf<cl_context>(*context),
                                      CL_MEM_READ_WRITE, 1, nullptr, nullptr);
  if (buffer == nullptr) return;
  Claimed claimed{};
  if (buffer == remains.handle) {
    report::Attempt([&] { claimed = Claim(buffer); });
  }
  if (!claimed.fresh) {
    next.clReleaseMemObject(buffer);
    return;
  }
  Record& record = *claimed.record;
  record.parent.Set(context.get());
  record.context.Set(context.get());
  record.payload.Set(0);
  record.type.Set(remains.type);
  record.driver.Set(context->driver());
  record.made.Set(remains.made);
  record.released.Set(remains.released);
  record.Mark(kPlaceholder);
  record.Publish(State::Of(Kind::kMem, Life::kDelayed));
  if (!Delay(record, Kind::kMem)) Drop(record);
}

void ForgetDelayed() {
  const Guard guard(Lock::kQuarantine);
  for (Ring& ring : rings) {
    while (ring.begin != ring.end) ring.Remove(ring.begin++);
  }
}

}  // namespace clguard::objects
