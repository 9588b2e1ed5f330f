// Retain and release.

#ifndef CLGUARD_LAYER_API_COUNT_RULES_H_
#define CLGUARD_LAYER_API_COUNT_RULES_H_

#include <optional>

#include "layer/api/call.h"
#include "layer/objects/lifetime.h"
#include "layer/timeline/queue.h"

namespace clguard::api {

// Both return the call's status, or nothing if the driver is to get the call.
std::optional<cl_int> OnRetain(const char* call, void* handle, objects::Kind);
std::optional<cl_int> OnRelease(const char* call, void* handle, objects::Kind);

// Reports a release of a handle that is not live, and returns its status.
[[gnu::cold]] std::optional<cl_int> OnSurplusRelease(const char* call,
                                                     Judgement, objects::Kind);

// Releases one reference of the program's. After the last, it settles what the
// object has to do with others. Returns false if the count was zero.
bool ReleaseAndSettle(objects::Record& record, objects::Kind kind);

// The driver may change what is mapped there, or take it away: at once, or
// after an unmap `on` that queue.
void EndMapping(const objects::Record& mem, const void* pointer,
                const timeline::Queue* on);

// The program has one more event of the command's queue, or one fewer.
inline void CountEvent(timeline::Point command, int step) {
  if (timeline::Queue* queue = timeline::QueueOf(command))
    queue->keepers.Add(step);
}

template <std::optional<cl_int> (*kHandler)(const char*, void*, objects::Kind)>
struct Count {
  static constexpr CallClass kClass = CallClass::kCount;
  static constexpr bool kChecksHandles = false;

  template <class T>
  static cl_int Run(Call<cl_int, T> call, T handle) {
    const auto status = kHandler(call.name, handle, objects::kKindOf<T>);
    return status ? *status : call(handle);
  }
};

// The object, if a count that needs no driver may skip the gate.
inline objects::Record* PeekIfCalm(const void* handle) {
  return shutdown::IsCalm() && !objects::options.stack_when_released()
             ? objects::Peek(handle)
             : nullptr;
}

struct Retain : Count<OnRetain> {
  static constexpr bool kPicksRoute = true;

  template <class Routes, class T>
  static cl_int Route(T handle) {
    objects::Record* const record =
        std::is_same_v<T, cl_device_id> ? nullptr : PeekIfCalm(handle);
    return record && objects::TryRetain(*record, objects::kKindOf<T>)
               ? CL_SUCCESS
               : Routes::Ordinary(handle);
  }
};

struct Release : Count<OnRelease> {
  static constexpr bool kPicksRoute = true;

  template <class Routes, class T>
  static cl_int Route(T handle) {
    // Any release of a queue flushes it.
    objects::Record* const record =
        std::is_same_v<T, cl_command_queue> ? nullptr : PeekIfCalm(handle);
    if (record == nullptr) return Routes::Ordinary(handle);
    if (objects::TryReleaseNotLast(*record, objects::kKindOf<T>)) {
      return CL_SUCCESS;
    }
    if constexpr (std::is_same_v<T, cl_mem> || std::is_same_v<T, cl_event>) {
      return Last<Routes>(handle, *record);
    }
    return Routes::Ordinary(handle);
  }

  // Apart, so that only this case pays for the registers that it keeps.
  template <class Routes, class T>
  [[gnu::noinline, gnu::flatten]] static cl_int Last(T handle,
                                                     objects::Record& record) {
    const timeline::Point point = record.point;
    const bool needs_settling =
        std::is_same_v<T, cl_mem> &&
        (record.arguments() != 0 || record.Has(objects::kHasHostSide) ||
         record.Has(objects::kOnSeveralLanes) ||
         record.Has(objects::kWasMapped) || !timeline::HasEndedUpTo(point));
    if (needs_settling || !shutdown::TryBeginVisit()) {
      return Routes::Ordinary(handle);
    }
    const bool released = TryReleasePlain(record, objects::kKindOf<T>, [&] {
      if constexpr (std::is_same_v<T, cl_event>) CountEvent(point, -1);
      Routes::Next(handle);
    });
    return shutdown::EndVisit(released) ? CL_SUCCESS : Routes::Ordinary(handle);
  }
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_COUNT_RULES_H_
