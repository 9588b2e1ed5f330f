#include "layer/objects/handle_status.h"

#include <algorithm>

#include "layer/objects/blocks.h"
#include "layer/objects/mappings.h"
#include "layer/objects/queue_work.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

constinit std::array<std::atomic<bool>, kKinds.size()> unseen_makers{};

HandleStatus JudgeRecord(const Record& record, Kind kind) {
  const State state = record.Load();
  if (state.count != 0) {
    return state.kind == kind ? HandleStatus::kLive : HandleStatus::kWrongKind;
  }
  // kUnused is another thread's new object, so this handle is stale too.
  bool address_is_taken = state.life != Life::kDead;
  if (state.life == Life::kReleased) address_is_taken = IsFreeSeen(record);
  // The layer does not see every way to a root device.
  if (!address_is_taken && (MayBeMadeUnseen(kind) || report::RanOutOfMemory() ||
                            (kind == Kind::kDevice && state.kind != kind))) {
    return HandleStatus::kUnknown;
  }
  if (state.kind != kind) return HandleStatus::kDead;
  if (state.life == Life::kHeld) {
    if (!record.Has(kPutOff) || state.holds > 1) return HandleStatus::kKept;
    if (state.borrowed) return HandleStatus::kBorrowed;
  } else if (state.life != Life::kReleased) {
    return HandleStatus::kDead;
  }
  return record.Has(kKeptByDriver) || MayBeInUse(record) ||
                 (kind == Kind::kMem && IsMapped(record))
             ? HandleStatus::kKept
             : HandleStatus::kDead;
}

}  // namespace

Judgement Judge(const void* key, Kind kind) {
  Record* const record = Find(key);
  const HandleStatus status =
      record != nullptr ? JudgeRecord(*record, kind) : HandleStatus::kUnknown;
  return {status, status != HandleStatus::kUnknown ? record : nullptr};
}

bool MayBeInUse(const Record& record) {
  const Ticket ticket = record.ticket();
  const QueueWork* const work = WorkOf(ticket);
  if (work == nullptr || record.Has(kDone)) return false;
  const bool kept_by_events =
      record.type() == Type::kContext ||
      (record.type() == Type::kQueue && work->Serves(record));
  if (!work->IsDone(ticket.number) || (kept_by_events && work->events() != 0)) {
    return true;
  }
  bool any_busy = false;
  if (record.Has(kOnSeveralQueues)) {
    report::IgnoringOom(
        [&] { any_busy = std::ranges::any_of(AllQueues(), &QueueWork::Busy); });
  }
  return any_busy;
}

void NoteUnseenMaker(Kind kind) {
  unseen_makers[static_cast<std::size_t>(kind)] = true;
}

bool MayBeMadeUnseen(Kind kind) {
  return unseen_makers[static_cast<std::size_t>(kind)];
}

}  // namespace clguard::objects
