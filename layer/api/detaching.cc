// Only one thread is left, so nothing here is shared. A killed thread may have
// had a lock of the layer's: findings and callbacks, which need those, first
// look whether all are free.

#include "layer/api/detaching.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "absl/strings/str_format.h"
#include "layer/api/callbacks.h"
#include "layer/api/count_rules.h"
#include "layer/objects/mappings.h"
#include "layer/platform/exit/detach_order.h"
#include "layer/platform/exit/driver_end.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/late_calls.h"
#include "layer/shutdown/loader_lock.h"
#include "layer/shutdown/sequence.h"
#include "layer/timeline/events.h"

namespace clguard::api {
namespace {

using objects::Driver;
using objects::Life;
using objects::next;
using objects::Record;
using objects::State;
using Status = std::optional<cl_int>;

// Its room is all there from the start.
template <class T, std::size_t kRoom>
class FixedList {
 public:
  bool Add(const T& item) {
    if (size_ == kRoom) return false;
    items_[size_++] = item;
    return true;
  }
  std::span<T> items() { return {items_.data(), size_}; }
  void Clear() { size_ = 0; }

 private:
  std::array<T, kRoom> items_{};
  std::size_t size_ = 0;
};

struct Unmapping {
  cl_command_queue queue;
  cl_mem mem;  // Null for SVM.
  void* pointer;
};

// Those that were answered, and that the driver has not heard of.
constinit FixedList<Unmapping, 1024> owed_unmaps;
// Those that have had a command since the threads died. If it is full, all may.
constinit FixedList<const void*, 256> late_queues;
constinit bool all_queues_late = false;
// The driver may have put a new object at a dead one's address.
constinit bool may_have_made_objects = false;
constinit bool has_set_user_event = false;
constinit const Driver* stalled_driver = nullptr;

// Counting from the end if it is negative.
template <class T>
T Argument(const DetachingCall& call, int index) {
  const std::uintptr_t word = call.words[static_cast<std::size_t>(
      index < 0 ? static_cast<int>(call.count) + index : index)];
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

// Extensions add a suffix to the name of the call that they stand for.
bool Is(const DetachingCall& call, std::string_view name) {
  return std::string_view(call.name).starts_with(name);
}

bool IsBlocking(const DetachingCall& call) {
  static constexpr std::pair<std::string_view, int> kFlagAt[] = {
      {"clEnqueueReadBuffer", 2},   {"clEnqueueWriteBuffer", 2},
      {"clEnqueueReadImage", 2},    {"clEnqueueWriteImage", 2},
      {"clEnqueueMap", 2},          {"clEnqueueSVMMemcpy", 1},
      {"clEnqueueSVMMap", 1},       {"clEnqueueMemcpyINTEL", 1},
      {"clEnqueueReadHostPipe", 3}, {"clEnqueueWriteHostPipe", 3}};
  return std::ranges::any_of(kFlagAt, [&](const auto& row) {
    return Is(call, row.first) && Argument<cl_bool>(call, row.second);
  });
}

Record* HeldRecord(const void* handle) {
  Record* const record = objects::Peek(handle);
  return record && record->Load().life == Life::kHeld ? record : nullptr;
}

bool IsDead(const Record& record) {
  const Life life = record.Load().life;
  return life == Life::kFreed ||
         (life == Life::kDead && !may_have_made_objects);
}

const Driver& DriverOfHandle(const void* handle) {
  const Record* const record = objects::Peek(handle);
  // A dead handle must not be read.
  if (record != nullptr && (HeldRecord(handle) || IsDead(*record))) {
    return DriverOf(*record);
  }
  for (const Driver& driver : objects::Drivers()) {
    if (handle != nullptr &&
        driver.table == *static_cast<const cl_icd_dispatch* const*>(handle)) {
      return driver;
    }
  }
  return objects::DriverAt(0);
}

bool CanUseLocks() { return !platform::AnyLockHeld(); }

// What is already known.

bool HasLateCommands(const void* queue) {
  return all_queues_late || std::ranges::count(late_queues.items(), queue) != 0;
}

const timeline::Queue* LaneOfQueue(const void* queue) {
  return timeline::QueueOf(HeldRecord(queue));
}

bool IsIdle(const void* queue) {
  const timeline::Queue* const lane = LaneOfQueue(queue);
  return lane != nullptr && !lane->Busy() && !HasLateCommands(queue);
}

// The layer has not seen every command end if exit did not wait for them.
bool IsSurelyBusy(const void* queue) {
  const timeline::Queue* const lane = LaneOfQueue(queue);
  return HasLateCommands(queue) ||
         (lane != nullptr && lane->Busy() &&
          (lane->HeldBack() || shutdown::history.budget_spent));
}

bool HasSucceeded(cl_event event) {
  const Record* const record = objects::Peek(event);
  if (record == nullptr || record->Load().kind != objects::Kind::kEvent ||
      record->Has(objects::kFailed) ||
      !(HeldRecord(event) || record->Has(objects::kFreedByLayer))) {
    return false;
  }
  const timeline::Queue* const lane = timeline::QueueOf(record->point.load());
  return record->Has(objects::kComplete) ||
         (lane != nullptr && lane->last_broken() == 0 &&
          timeline::HasEndedUpTo(record->point));
}

// The list whose length is the argument at `index`, unless it is malformed.
std::optional<std::span<const cl_event>> EventsAt(const DetachingCall& call,
                                                  int index) {
  const auto count = Argument<cl_uint>(call, index);
  const auto* const events = Argument<const cl_event*>(call, index + 1);
  if ((count == 0) != (events == nullptr)) return std::nullopt;
  return std::span(events, count);
}

// What is known to hang or to crash.

constexpr const char* kRemedy =
    "Do this work before exit, in a function of the DLL that the program calls";
constexpr const char* kNeedsThreads =
    "would never return, since the driver needs the threads that Windows has "
    "ended";
constexpr const char* kNobodySets =
    "would wait for a user event that no thread is left to set";

cl_int Refuse(const DetachingCall& call, const char* why) {
  report::IgnoringOom([&] {
    const std::string what =
        absl::StrFormat("a call from the destructor of %s %s",
                        shutdown::LibraryBeingRun(), why);
    constexpr const char* kAction = "returned CL_INVALID_OPERATION";
    if (!CanUseLocks()) {
      return report::Warn(absl::StrFormat("%s: %s; %s. %s.", call.name, what,
                                          kAction, kRemedy));
    }
    report::Report({.kind = report::FindingKind::kLateCall,
                    .call = call.name,
                    .what = what,
                    .action = kAction,
                    .remedy = kRemedy});
  });
  return CL_INVALID_OPERATION;
}

// Of most drivers that is not known, and the call is theirs. But where it would
// meet a destroyed driver with no layer, a marker finds out first: the layer
// must not turn a crash into a hang.
bool WouldStall(cl_command_queue queue) {
  const Driver& driver = DriverOfHandle(queue);
  if (shutdown::NeedsItsThreads(driver) || &driver == stalled_driver) {
    return true;
  }
  if (!platform::DriversOutliveLibraries() ||
      !platform::IsPastItsTurn(driver.code)) {
    return false;
  }
  cl_event marker = objects::EnqueueMarker(queue, driver);
  if (marker == nullptr) return false;
  next.clFlush(queue);
  const shutdown::Spending time;
  const bool ended = platform::WaitUntil(
      time.deadline, [&] { return objects::EventStatus(marker) <= 0; });
  if (ended) {
    next.clReleaseEvent(marker);
  } else {
    stalled_driver = &driver;
  }
  return !ended;
}

bool WaitsForUnsetEvent(const void* queue) {
  const timeline::Queue* const lane = LaneOfQueue(queue);
  return lane != nullptr && lane->HeldBack() && !has_set_user_event;
}

// Each kind of call.

// Only a destructor callback could tell that the driver never has the release.
bool HasDestructorCallback(const Record& object) {
  for (const Record* it = &object; it != nullptr; it = it->parent()) {
    if (!it->Has(objects::kEndIsVisible) || !CanUseLocks()) continue;
    for (const auto& callback : timeline::AllCallbacks()) {
      if (callback->trigger == Trigger::kDestructor &&
          callback->subject.get() == it) {
        return true;
      }
    }
  }
  return false;
}

// Nothing of the program's keeps the object. Its parent may end with it.
void End(Record& object) {
  report::IgnoringOom([&] {
    if (!platform::DriversOutliveLibraries() || !HasDestructorCallback(object))
      return;
    // The driver ends the mappings with it.
    for (Unmapping& owed : owed_unmaps.items()) {
      if (owed.mem == object.key()) owed.queue = nullptr;
    }
    // The end of the last hold makes the release.
    const objects::Hold last(&object);
  });
}

cl_int ChangeCount(const DetachingCall& call) {
  const bool is_retain = Is(call, "clRetain");
  const bool is_free = !is_retain && !Is(call, "clRelease");
  Record* const record =
      objects::Peek(is_free ? objects::AllocationKey(Argument<void*>(call, -1))
                            : call.object);
  if (record == nullptr || record->type() == objects::Type::kRootDevice) {
    return CL_SUCCESS;
  }
  const bool counted = objects::Move(*record, [&](State& state) {
    if (state.life != Life::kHeld || (!is_retain && state.count == 0)) {
      return false;
    }
    if (state.count != State::kMostCount) {
      is_retain ? ++state.count : --state.count;
    }
    return true;
  });
  const State state = record->Load();
  if (counted) {
    if (state.count == 0 && objects::MayAct()) End(*record);
  } else if (!is_retain && (state.life == Life::kHeld || IsDead(*record)) &&
             CanUseLocks()) {
    return OnSurplusRelease(call.name, {HandleStatus::kDead, record},
                            state.kind)
        .value_or(CL_SUCCESS);
  }
  return CL_SUCCESS;
}

// Only a count of what is left needs this.
void ForgetMapping(const DetachingCall& call) {
  const Record* const mem = HeldRecord(Argument<cl_mem>(call, 1));
  if (mem != nullptr && shutdown::TakesStock() && CanUseLocks()) {
    objects::RemoveMapping(*mem, Argument<void*>(call, 2));
  }
}

Status AnswerUnmap(const DetachingCall& call) {
  const bool is_svm = Is(call, "clEnqueueSVMUnmap");
  const Unmapping unmap{Argument<cl_command_queue>(call, 0),
                        is_svm ? nullptr : Argument<cl_mem>(call, 1),
                        Argument<void*>(call, -4)};
  const Record* const mem = HeldRecord(unmap.mem);
  const auto waits = EventsAt(call, -3);
  if (!IsIdle(unmap.queue) || !waits ||
      !std::ranges::all_of(*waits, HasSucceeded) ||
      (!is_svm && (mem == nullptr || !mem->Has(objects::kWasMapped))) ||
      !owed_unmaps.Add(unmap)) {
    return std::nullopt;
  }
  if (auto* const event = Argument<cl_event*>(call, -1)) {
    // Only a driver can make one.
    may_have_made_objects = true;
    cl_int status = CL_SUCCESS;
    *event = next.clCreateUserEvent(
        objects::Query<cl_context>(next.clGetCommandQueueInfo, unmap.queue,
                                   CL_QUEUE_CONTEXT),
        &status);
    return *event ? next.clSetUserEventStatus(*event, CL_COMPLETE) : status;
  }
  return CL_SUCCESS;
}

// A further command may need what was written through those mappings.
void SendOwedUnmaps() {
  for (const auto& [queue, mem, pointer] : owed_unmaps.items()) {
    if (queue == nullptr || WouldStall(queue)) continue;
    if (mem != nullptr) {
      next.clEnqueueUnmapMemObject(queue, mem, pointer, 0, nullptr, nullptr);
    } else if (next.clEnqueueSVMUnmap != nullptr) {
      next.clEnqueueSVMUnmap(queue, pointer, 0, nullptr, nullptr);
    }
    next.clFinish(queue);
  }
  owed_unmaps.Clear();
}

// Where SVM needs no mapping, PoCL makes no command of a map with no events.
bool IsSkipped(const DetachingCall& call) {
  return Is(call, "clEnqueueSVMMap") && Argument<cl_uint>(call, -3) == 0 &&
         Argument<cl_event*>(call, -1) == nullptr && IsIdle(call.object) &&
         shutdown::NeedsItsThreads(DriverOfHandle(call.object));
}

Status AnswerEnqueue(const DetachingCall& call) {
  if (Is(call, "clEnqueueUnmapMemObject")) ForgetMapping(call);
  if (Is(call, "clEnqueueUnmapMemObject") || Is(call, "clEnqueueSVMUnmap")) {
    if (const Status status = AnswerUnmap(call)) return status;
  }
  if (IsSkipped(call)) return std::nullopt;
  SendOwedUnmaps();
  if (!IsBlocking(call) || call.object == nullptr) return std::nullopt;
  if (WaitsForUnsetEvent(call.object) && LaneOfQueue(call.object)->in_order()) {
    return Refuse(call, kNobodySets);
  }
  if (WouldStall(Argument<cl_command_queue>(call, 0))) {
    return Refuse(call, kNeedsThreads);
  }
  return std::nullopt;
}

Status AnswerFinish(const DetachingCall& call) {
  if (WaitsForUnsetEvent(call.object)) return Refuse(call, kNobodySets);
  if (IsSurelyBusy(call.object) &&
      WouldStall(Argument<cl_command_queue>(call, 0))) {
    return Refuse(call, kNeedsThreads);
  }
  return std::nullopt;
}

Status AnswerWait(const DetachingCall& call) {
  const auto events = EventsAt(call, 0);
  if (!events || events->empty()) return std::nullopt;
  if (std::ranges::all_of(*events, HasSucceeded)) return CL_SUCCESS;
  for (cl_event event : *events) {
    const Record* const record = objects::Peek(event);
    if (record != nullptr && IsDead(*record)) return CL_INVALID_EVENT;
    if (event == nullptr || objects::EventStatus(event) <= 0) continue;
    auto* const queue = objects::Query<cl_command_queue>(
        next.clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE);
    if (objects::Query<cl_command_type>(next.clGetEventInfo, event,
                                        CL_EVENT_COMMAND_TYPE) ==
        CL_COMMAND_USER) {
      return Refuse(call, kNobodySets);
    }
    if (queue != nullptr && WouldStall(queue)) {
      return Refuse(call, kNeedsThreads);
    }
  }
  return std::nullopt;
}

// The driver sees the layer's one reference in place of the program's.
void CorrectCount(const DetachingCall& call) {
  static constexpr cl_uint kCounts[] = {
      CL_DEVICE_REFERENCE_COUNT,  CL_DEVICE_REFERENCE_COUNT_EXT,
      CL_CONTEXT_REFERENCE_COUNT, CL_QUEUE_REFERENCE_COUNT,
      CL_MEM_REFERENCE_COUNT,     CL_SAMPLER_REFERENCE_COUNT,
      CL_PROGRAM_REFERENCE_COUNT, CL_KERNEL_REFERENCE_COUNT,
      CL_EVENT_REFERENCE_COUNT};
  const Record* const record = HeldRecord(call.object);
  if (call.count != 5 || record == nullptr ||
      record->type() == objects::Type::kRootDevice ||
      std::ranges::count(kCounts, call.words[1]) == 0 ||
      Argument<void*>(call, 3) == nullptr) {
    return;
  }
  cl_uint count = 0;
  std::memcpy(&count, Argument<void*>(call, 3), sizeof count);
  count += record->Load().count - 1U;
  std::memcpy(Argument<void*>(call, 3), &count, sizeof count);
}

void ReportIfDriverWouldBeGone(const DetachingCall& call) {
  const bool is_held = platform::DriversOutliveLibraries();
  if (!platform::IsPastItsTurn(DriverOfHandle(call.object).code) ||
      !CanUseLocks()) {
    return;
  }
  report::Report(
      {.kind = report::FindingKind::kLateCall,
       .call = call.name,
       .what = is_held ? "without the layer, Windows would have detached the "
                         "driver before this call"
                       : "Windows has already detached the driver",
       .action = is_held ? "held that back" : "forwarded the call",
       .remedy = kRemedy});
}

// The records are kept for the count of leaks.
void OnlyObserve(const DetachingCall& call) {
  if (call.call_class == CallClass::kCount) ChangeCount(call);
  if (Is(call, "clEnqueueUnmapMemObject")) ForgetMapping(call);
}

}  // namespace

std::optional<cl_int> AnswerWhileDetaching(const DetachingCall& call) {
  if (Is(call, "clGetDeviceIDs")) {
    shutdown::BeforeDevicesStart(call.name, Argument<cl_platform_id>(call, 0));
  }
  if (!objects::MayAct() || CurrentSettings().late_calls) {
    ReportIfDriverWouldBeGone(call);
  }
  if (!objects::MayAct()) {
    OnlyObserve(call);
    return std::nullopt;
  }
  if (platform::follows_driver_end && platform::DriversOutliveLibraries() &&
      CanUseLocks() &&
      std::ranges::any_of(objects::Drivers(), platform::IsPastItsTurn,
                          &Driver::code)) {
    platform::ReachDriverEnd(platform::DriverEnd::kBegun);
    shutdown::CheckLateCall(call.name);
  }
  if (call.call_class == CallClass::kCount) return ChangeCount(call);
  if (Is(call, "clWaitForEvents")) return AnswerWait(call);
  const bool waits = call.call_class == CallClass::kWait;
  if (const objects::Record* record = objects::Peek(call.object)) {
    if (record->Has(objects::kFreedByLayer)) {
      return waits || Is(call, "clEnqueueUnmapMemObject")
                 ? CL_SUCCESS
                 : Refuse(call, "names an object that exit freed");
    }
    if (IsDead(*record)) {
      return waits ? CL_SUCCESS : Info(record->Load().kind).invalid;
    }
  }
  if (waits && IsIdle(call.object)) return CL_SUCCESS;
  if (Is(call, "clFinish")) return AnswerFinish(call);
  return Is(call, "clEnqueue") ? AnswerEnqueue(call) : std::nullopt;
}

cl_int NoteForwarded(const DetachingCall& call, cl_int status) {
  if (status != CL_SUCCESS) return status;
  if (call.call_class == CallClass::kQuery) {
    if (objects::MayAct()) CorrectCount(call);
  } else if (call.call_class == CallClass::kOther) {
    may_have_made_objects = true;
    has_set_user_event |= Is(call, "clSetUserEventStatus");
    if (Is(call, "clEnqueue") && !IsSkipped(call) &&
        !HasLateCommands(call.object)) {
      all_queues_late = !late_queues.Add(call.object);
    }
  }
  return status;
}

void RunCallbackWhileDetaching(
    void* id, absl::FunctionRef<void(const Callback&)> invoke) {
  // After that it is the driver's own destructor that calls.
  if (!platform::DriversOutliveLibraries() || !CanUseLocks()) return;
  const auto callback = std::static_pointer_cast<Callback>(
      timeline::FindCallback(reinterpret_cast<timeline::CallbackId>(id)));
  if (callback != nullptr && callback->hazard == nullptr &&
      PluginCall(callback->plugin.get()).IsLoaded(callback->function)) {
    invoke(*callback);
  }
}

}  // namespace clguard::api
