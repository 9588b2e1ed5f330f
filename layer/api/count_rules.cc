#include "layer/api/count_rules.h"

#include "layer/api/kernel_rules.h"
#include "layer/objects/allocations.h"
#include "layer/objects/devices.h"
#include "layer/objects/mappings.h"
#include "layer/objects/put_off.h"
#include "layer/objects/sites.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/late_calls.h"
#include "layer/timeline/host_uses.h"

namespace clguard::api {
namespace {

using objects::Hold;
using objects::Kind;
using objects::Record;
using timeline::Point;

bool IsRootDevice(void* handle, Kind kind) {
  if (kind != Kind::kDevice) return false;
  const Judgement judgement = Judge(handle, kind);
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
void FlushForRelease(timeline::Queue& queue) {
  if (queue.Unflushed() || objects::MayBeMadeUnseen(Kind::kEvent))
    queue.Flush();
}

// A command keeps its objects, and those keep their parents.
void NoteUseOfParents(const Record& child) {
  const bool on_several = child.Has(objects::kOnSeveralLanes);
  if (!on_several && !timeline::MayBeInUse(child)) return;
  for (Record* parent = child.parent(); parent; parent = parent->parent()) {
    timeline::NoteUse(*parent, child.point);
    if (on_several) parent->Mark(objects::kOnSeveralLanes);
  }
}

// In most drivers an event keeps its queue, and a release that waits for the
// queue's work still does so.
void PutOffInPlaceOf(Record& queue, const timeline::SharedEvent& marker) {
  if (objects::own.clRetainEvent(marker.get()) != CL_SUCCESS) return;
  Record* const event =
      objects::Track({Type::kEvent, marker.get(), queue.parent()});
  if (event == nullptr) return void(objects::own.clReleaseEvent(marker.get()));
  Hold last;
  objects::Release(*event, Kind::kEvent, &last);
  ConsiderPuttingOff(*event);
  queue.Mark(objects::kKeptByDriver);
}

// A driver's thread that is awake looks like one of the program's, so those get
// a moment to fall asleep.
bool ReleaseCouldHang(const timeline::Queue& queue) {
  const auto patience = queue.driver().synchronous
                            ? std::chrono::milliseconds(0)
                            : shutdown::kPatience;
  return queue.driver().release_waits && objects::MayAct() &&
         platform::WaitUntil(platform::Clock::now() + patience,
                             [&] {
                               return !queue.HeldBack() ||
                                      !shutdown::OthersCouldSetAnEvent();
                             }) &&
         queue.HeldBack();
}

// On some drivers the last release waits for the queue's work, and the program
// may rely on that. So it is put off only if there is nothing to wait for, or
// if that wait could never end.
void SettleQueue(Hold last, timeline::Queue& queue) {
  const Point tail = queue.Tail();
  last->point = tail;
  NoteUseOfParents(*last);
  const bool is_borrowed = MayPutOff(*last);
  if (is_borrowed && queue.driver().synchronous) FlushForRelease(queue);
  const bool was_busy = queue.Busy();
  if (const auto marker = queue.Close(); marker && is_borrowed) {
    PutOffInPlaceOf(*last, marker);
  }
  const shutdown::Waiting wait("clReleaseCommandQueue",
                               queue.At(Point::kLastNumber));
  if (!was_busy) {
    ConsiderPuttingOff(*last);
  } else if (ReleaseCouldHang(queue)) {
    queue.PutOffRelease();
  }
  const bool goes = last->Load().holds == 1;
  if (!goes) FlushForRelease(queue);
  last = {};
  queue.NoteFlushed(tail.number());
  if (goes && was_busy) queue.NoteMayHaveFinished(tail);
  if (goes && queue.driver().release_waits)
    queue.last_awaited.Raise(tail.number());
  queue.NoteReleased();
}

// No event that the layer keeps may keep a released object.
void SettleUses(const Record& record) {
  NoteUseOfParents(record);
  if (const Point last = record.point; !timeline::HasEndedUpTo(last)) {
    timeline::QueueOf(last)->DropEvents(last.number());
  }
  if (record.Has(objects::kOnSeveralLanes) && objects::AnyAllocation()) {
    timeline::DropAllEvents();
  }
}

// They go with it, and may be what a command uses.
void EndMappings(const Record& mem) {
  if (platform::addresses_in_use.IsEmpty()) return;
  report::IgnoringOom([&] {
    for (const void* pointer : MappedPointers(mem)) {
      EndMapping(mem, pointer, nullptr);
    }
  });
}

[[gnu::noinline]] void Settle(Hold last, Kind kind) {
  if (kind == Kind::kEvent) return CountEvent(last->point, -1);
  if (timeline::Queue* queue = timeline::QueueOf(last.get())) {
    return SettleQueue(std::move(last), *queue);
  }
  ConsiderPuttingOff(*last);
  if (kind == Kind::kContext) {
    // Those that no kernel names have no other end.
    objects::EndPutOffs([&](const Record& child) {
      return child.parent() == last.get() && child.arguments() == 0;
    });
  } else {
    if (kind == Kind::kMem) EndMappings(*last);
    SettleUses(*last);
    if (kind == Kind::kKernel) ForgetArguments(*last);
  }
}

}  // namespace

void EndMapping(const Record& mem, const void* pointer,
                const timeline::Queue* on) {
  if (platform::addresses_in_use.IsEmpty()) return;
  const auto size =
      objects::Query<std::size_t>(objects::own.clGetMemObjectInfo,
                                  objects::HandleOf<cl_mem>(mem), CL_MEM_SIZE);
  report::IgnoringOom([&] {
    for (const auto& use :
         timeline::ExcuseCommandsOn(objects::HostRegion::Of(pointer, size))) {
      const bool comes_first = on != nullptr && on->in_order() &&
                               timeline::QueueOf(use->point()) == on;
      if (!comes_first && !mem.Has(objects::kHasHostSide)) {
        use->Abandon(timeline::HostUse::Memory::kGone);
      }
    }
  });
}

bool ReleaseAndSettle(Record& record, Kind kind) {
  Hold last;
  if (!objects::Release(record, kind, &last)) return false;
  if (last) Settle(std::move(last), kind);
  return true;
}

std::optional<cl_int> OnRetain(const char* call, void* handle, Kind kind) {
  if (IsRootDevice(handle, kind)) return CL_SUCCESS;
  while (true) {
    const Judgement judgement = Judge(handle, kind);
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
        if (kind == Kind::kEvent) CountEvent(record->point, 1);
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
    const Judgement judgement = Judge(handle, kind);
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
      timeline::Queue* const lane = timeline::QueueOf(queue.get());
      if (lane && !lane->driver().synchronous) FlushForRelease(*lane);
    }
    if (ReleaseAndSettle(*judgement.record, kind)) return CL_SUCCESS;
  }
}

std::optional<cl_int> OnSurplusRelease(const char* call, Judgement judgement,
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
