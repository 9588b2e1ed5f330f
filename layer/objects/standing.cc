#include "layer/objects/standing.h"

#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/mappings.h"
#include "layer/objects/quarantine.h"
#include "layer/objects/queue_work.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

constinit std::atomic<bool> unseen_calls = false;

// Whether the driver would still have a delayed object had the layer released
// it. Either answer is safe, because the layer has not.
bool WouldBeKept(Record& record, Kind kind) {
  const Hold hold(&record);
  if (!hold || record.Has(kPlaceholder)) return false;
  switch (kind) {
    case Kind::kEvent:
      return record.type() != Type::kUserEvent &&
             EventStatus(HandleOf<cl_event>(record)) > CL_COMPLETE;
    case Kind::kQueue:
      return WorkOf(record).Busy();
    case Kind::kMem:
      if (IsMapped(record)) return true;
      if (record.Has(kBound)) {
        // Some drivers let a kernel argument keep its buffer.
        EvictChildren(record);
        EvictMemoryHolders();
        if (DriverCount(Reference(record)) > 1) return true;
      }
      [[fallthrough]];
    default:
      return record.Has(kUsed) && AnyQueueBusy(record.context());
  }
}

bool HasLivingChild(const Record& parent) {
  bool found = false;
  ForEachRecord([&](Record& child) {
    if (&child == &parent ||
        (child.parent() != &parent && child.context() != &parent)) {
      return;
    }
    const State state = child.Load();
    found |= state.Referenced() ||
             (state.life == Life::kLingering &&
              (state.kind != Kind::kQueue || WorkOf(child).Closing()));
  });
  return found;
}

// Whether the driver still has an object that the layer has released.
bool IsStillKept(const Record& record, Kind kind) {
  switch (kind) {
    case Kind::kQueue:
      return WorkOf(record).Closing() ||
             ((DriverOf(record).events_keep_queue || record.Has(kVouched)) &&
              HasLivingChild(record));
    case Kind::kContext:
      return record.Has(kVouched) || HasLivingChild(record);
    default:
      return true;  // Until its destructor callback says otherwise.
  }
}

Standing JudgeDead(const Record& record, Kind kind) {
  // The layer does not see every way to a root device.
  const bool maybe_root = kind == Kind::kDevice && record.Load().kind != kind;
  return maybe_root || unseen_calls || report::RanOutOfMemory()
             ? Standing::kUnknown
             : Standing::kDead;
}

Standing JudgeRecord(Record& record, Kind kind) {
  const State state = record.Load();
  switch (state.life) {
    case Life::kUnused:
      // Another thread's new object, so this handle is stale and the driver
      // cannot be trusted with it.
      return Standing::kDead;
    case Life::kHeld:
      if (state.kind != kind) {
        return state.count != 0 || !options.observing()
                   ? Standing::kWrongKind
                   : JudgeDead(record, kind);
      }
      return state.count != 0 ? Standing::kLive : Standing::kKept;
    case Life::kDelayed:
      if (state.kind != kind) return Standing::kDead;
      if (state.borrowed) return Standing::kBorrowed;
      return WouldBeKept(record, kind) ? Standing::kKept : Standing::kDead;
    case Life::kLingering:
      if (state.kind != kind) break;
      if (IsStillKept(record, kind)) return Standing::kKept;
      record.Update([](State& now) {
        if (now.life != Life::kLingering) return false;
        now.life = Life::kDead;
        return true;
      });
      break;
    case Life::kDead:
      break;
  }
  return JudgeDead(record, kind);
}

}  // namespace

Judgement Judge(const void* key, Kind kind) {
  Record* const record = Find(key);
  const Standing standing =
      record != nullptr ? JudgeRecord(*record, kind) : Standing::kUnknown;
  return {standing, standing != Standing::kUnknown ? record : nullptr};
}

void NoteQueried(const void* handle, Kind kind) {
  Record* const record = Find(handle);
  if (record == nullptr) return;
  const State state = record->Load();
  if (state.kind != kind || options.observing()) return;
  if (!state.Referenced()) {
    record->Mark(kVouched);
  } else if (kind == Kind::kQueue && !state.borrowed) {
    record->Update([](State& now) {
      now.borrowed = true;
      return now.count != 0;
    });
  }
}

void NoteUnseenCalls() { unseen_calls = true; }

bool MayHaveUnseenCalls() { return unseen_calls; }

}  // namespace clguard::objects
