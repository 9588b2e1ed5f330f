#include "layer/api/count_rules.h"

#include "layer/api/kernel_rules.h"
#include "layer/objects/allocations.h"
#include "layer/objects/devices.h"
#include "layer/objects/mappings.h"
#include "layer/objects/put_off.h"
#include "layer/objects/queue_work.h"
#include "layer/objects/sites.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::api {
namespace {

using objects::HandleStatus;
using objects::Hold;
using objects::Kind;
using objects::QueueWork;
using objects::Record;
using objects::Ticket;

bool IsRootDevice(void* handle, Kind kind) {
  if (kind != Kind::kDevice) return false;
  const objects::Judgement judgement = objects::Judge(handle, kind);
  // A dead sub-device must not be shown to the driver, even in a query.
  const Record* const record =
      judgement.status == HandleStatus::kUnknown &&
              !IsRefusedStranger(handle, kind)
          ? objects::DeviceRecord(static_cast<cl_device_id>(handle))
          : judgement.record;
  return record != nullptr && record->type() == Type::kRootDevice;
}

std::optional<cl_int> ForwardUnlessStranger(const char* call, void* handle,
                                            Kind kind) {
  const cl_int error = CheckStranger(call, handle, kind);
  return error != CL_SUCCESS ? std::optional(error) : std::nullopt;
}

// In place of a release that the driver does not get, or not yet.
void FlushForRelease(QueueWork& work) {
  if (work.Unflushed() || objects::MayBeMadeUnseen(Kind::kEvent)) work.Flush();
}

void CountEvent(const Record& event, int step) {
  if (QueueWork* work = WorkOf(event.ticket())) work->events.Add(step);
}

// A command keeps its objects, and those keep their parents.
void NoteUseOfParents(const Record& child, Ticket ticket) {
  for (Record* parent = child.parent(); parent; parent = parent->parent()) {
    NoteUse(*parent, ticket);
  }
}

void SettleQueue(Hold queue, QueueWork& work) {
  const Ticket last = work.TicketOf(work.enqueued());
  queue->ticket.Set(last);
  if (MayBeInUse(*queue)) NoteUseOfParents(*queue, last);
  work.Close();
  if (queue->Load().holds > 1) FlushForRelease(work);
  queue = {};
  work.NoteFlushed(last.number);
  // With no marker to come, nothing else would end its entries.
  if (work.queue() == nullptr && !work.Closing()) {
    work.NoteFinished(last.number);
  }
}

// No event that the layer keeps may keep a released object.
void SettleUses(const Record& record) {
  const Ticket ticket = record.ticket();
  if (!IsDone(ticket)) {
    NoteUseOfParents(record, ticket);
    WorkOf(ticket)->DropEvents(ticket.number);
  }
  if (record.Has(objects::kOnSeveralQueues) && objects::AnyAllocation()) {
    report::IgnoringOom([] {
      for (QueueWork* work : objects::AllQueues()) {
        work->DropEvents(QueueWork::kNever);
      }
    });
  }
}

[[gnu::noinline]] void Settle(Hold last, Kind kind) {
  if (kind == Kind::kEvent) return CountEvent(*last, -1);
  ConsiderPuttingOff(*last);
  if (kind == Kind::kQueue) {
    if (QueueWork* work = WorkOfQueue(last.get())) {
      SettleQueue(std::move(last), *work);
    }
  } else if (kind == Kind::kContext) {
    // Those that no kernel names have no other end.
    objects::EndPutOffs([&](const Record& child) {
      return child.parent() == last.get() && child.arguments() == 0;
    });
  } else {
    // The mapping goes with it, and may be what a command uses.
    if (objects::AnyCertainCommand() && kind == Kind::kMem && IsMapped(*last)) {
      objects::DoubtCommands();
    }
    SettleUses(*last);
    if (kind == Kind::kKernel) ForgetArguments(*last);
  }
}

}  // namespace

bool ReleaseAndSettle(Record& record, Kind kind) {
  if (record.ticket().queue == 0 && record.arguments() == 0 &&
      kind != Kind::kKernel && kind != Kind::kContext && kind != Kind::kDevice)
      [[likely]] {
    return objects::Release(record, kind);
  }
  Hold last;
  if (!objects::Release(record, kind, &last)) return false;
  if (last) Settle(std::move(last), kind);
  return true;
}

std::optional<cl_int> OnRetain(const char* call, void* handle, Kind kind) {
  if (IsRootDevice(handle, kind)) return CL_SUCCESS;
  while (true) {
    const objects::Judgement judgement = objects::Judge(handle, kind);
    Record* const record = judgement.record;
    switch (judgement.status) {
      case HandleStatus::kUnknown:
        return ForwardUnlessStranger(call, handle, kind);
      case HandleStatus::kLive:
        if (!TryRetain(*record, kind)) continue;
        if (objects::options.stack_when_released()) NoteRetainSite(*record);
        return CL_SUCCESS;
      case HandleStatus::kKept:
        if (!objects::Revive(*record)) continue;
        if (objects::options.stack_when_released()) NoteRetainSite(*record);
        if (kind == Kind::kEvent) CountEvent(*record, 1);
        return JudgeUse(call, judgement, kind);
      case HandleStatus::kBorrowed:  // JudgeUse revives it; the retain comes
                                     // next.
        JudgeUse(call, judgement, kind);
        continue;
      default:
        return JudgeUse(call, judgement, kind);
    }
  }
}

std::optional<cl_int> OnRelease(const char* call, void* handle, Kind kind) {
  if (IsRootDevice(handle, kind)) {
    objects::CountRootDeviceRelease();
    return CL_SUCCESS;
  }
  while (true) {
    const objects::Judgement judgement = objects::Judge(handle, kind);
    if (judgement.status == HandleStatus::kUnknown) {
      return ForwardUnlessStranger(call, handle, kind);
    }
    if (judgement.status != HandleStatus::kLive) {
      return OnSurplusRelease(call, judgement, kind);
    }
    if (kind == Kind::kQueue && judgement.record->Load().count > 1) {
      // A synchronous driver would run the work here, which it does not
      // otherwise.
      const Hold queue(judgement.record);
      QueueWork* const work = WorkOfQueue(queue.get());
      if (work && !work->driver().synchronous) FlushForRelease(*work);
    }
    if (ReleaseAndSettle(*judgement.record, kind)) return CL_SUCCESS;
  }
}

std::optional<cl_int> OnSurplusRelease(const char* call,
                                       objects::Judgement judgement,
                                       Kind kind) {
  if (judgement.status == HandleStatus::kUnknown) return std::nullopt;
  if (judgement.status == HandleStatus::kWrongKind) {
    return JudgeUse(call, judgement, kind);
  }
  if (judgement.record->Has(objects::kFreedByLayer)) return CL_SUCCESS;
  const bool strict = CurrentSettings().mode == Mode::kStrict;
  Blame(report::FindingKind::kDoubleRelease, call, *judgement.record, kind,
        "was already released",
        strict ? "refused the call" : "ignored the call");
  return strict ? Info(kind).invalid : CL_SUCCESS;
}

}  // namespace clguard::api
