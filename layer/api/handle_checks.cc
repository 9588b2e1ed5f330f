#include "layer/api/handle_checks.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "layer/objects/blocks.h"
#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/mappings.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/timeline/queue.h"

namespace clguard::api {

using objects::Kind;
using objects::Life;
using objects::Record;
using report::FindingKind;

namespace {

HandleStatus JudgeRecord(const Record& record, Kind kind) {
  const objects::State state = record.Load();
  if (state.count != 0) {
    return state.kind == kind ? HandleStatus::kLive : HandleStatus::kWrongKind;
  }
  // kUnused is another thread's new object, so this handle is stale too.
  bool address_is_taken = state.life != Life::kDead;
  if (state.life == Life::kReleased) address_is_taken = IsFreeSeen(record);
  // The layer does not see every way to a root device.
  if (!address_is_taken &&
      (objects::MayBeMadeUnseen(kind) || report::RanOutOfMemory() ||
       (kind == Kind::kDevice && state.kind != kind))) {
    return HandleStatus::kUnknown;
  }
  if (state.kind != kind) return HandleStatus::kDead;
  if (state.life == Life::kHeld) {
    if (!record.Has(objects::kPutOff) || state.holds > 1) {
      return HandleStatus::kKept;
    }
    if (state.borrowed) return HandleStatus::kBorrowed;
  } else if (state.life != Life::kReleased) {
    return HandleStatus::kDead;
  }
  if (record.Has(objects::kKeptByDriver)) {
    return state.borrowed ? HandleStatus::kBorrowed : HandleStatus::kKept;
  }
  return timeline::MayBeInUse(record) ||
                 (kind == Kind::kMem && IsMapped(record))
             ? HandleStatus::kKept
             : HandleStatus::kDead;
}

}  // namespace

Judgement Judge(const void* key, Kind kind) {
  Record* const record = objects::Find(key);
  const HandleStatus status =
      record != nullptr ? JudgeRecord(*record, kind) : HandleStatus::kUnknown;
  return {status, status != HandleStatus::kUnknown ? record : nullptr};
}

void Blame(FindingKind kind, const char* call, const Record& object,
           Kind expected, std::string_view what, std::string_view action) {
  // A dead record may describe a later object of another kind.
  const bool same = Info(object.type()).kind == expected;
  report::Report(
      {.kind = kind,
       .call = call,
       .object = Info(same ? object.type() : Info(expected).usual_type).name,
       .handle = HandleOf(object),
       .what = what,
       .action = action,
       .made = same ? object.made() : report::kNoStack,
       .released = same ? object.released() : report::kNoStack});
}

cl_int JudgeUse(const char* call, Judgement judgement, Kind kind) {
  const auto blame = [&](FindingKind finding, std::string_view what,
                         std::string_view action) {
    Blame(finding, call, *judgement.record, kind, what, action);
  };
  switch (judgement.status) {
    case HandleStatus::kLive:
    case HandleStatus::kUnknown:
      return CL_SUCCESS;
    case HandleStatus::kKept:
      if (CurrentSettings().mode != Mode::kProtect &&
          !judgement.record->Has(objects::kHandedBack)) {
        blame(
            FindingKind::kUseAfterRelease,
            "was released, and only a child, a command or a callback keeps it",
            "let the call through");
      }
      return CL_SUCCESS;
    case HandleStatus::kBorrowed:
      blame(FindingKind::kUseAfterRelease,
            "was released after a query returned it without a reference",
            "undid that release");
      objects::Revive(*judgement.record);
      return CL_SUCCESS;
    case HandleStatus::kDead:
      blame(FindingKind::kUseAfterRelease,
            judgement.record->Has(objects::kFreedByLayer)
                ? "was freed by clguard_shutdown"
                : "was already released",
            "refused the call");
      break;
    case HandleStatus::kWrongKind:
      report::IgnoringOom([&] {
        blame(FindingKind::kWrongKind,
              absl::StrFormat("is really a live %s",
                              Info(judgement.record->type()).name),
              "refused the call");
      });
      break;
  }
  return Info(kind).invalid;
}

bool IsRefusedStranger(const void* handle, Kind kind) {
  if (handle == nullptr || CurrentSettings().mode != Mode::kStrict)
    return false;
  const cl_icd_dispatch* table = nullptr;
  if (!platform::ReadMemory(handle, &table, sizeof table)) return true;
  if (kind > Kind::kEvent) return false;  // An extension's has no table.
  platform::Address code = 0;
  return table == nullptr ||
         !platform::ReadMemory(reinterpret_cast<const char*>(table) +
                                   offsetof(cl_icd_dispatch, clGetPlatformInfo),
                               &code, sizeof code) ||
         std::ranges::count(objects::Drivers(), code, &objects::Driver::code) ==
             0;
}

cl_int CheckStranger(const char* call, const void* handle, Kind kind) {
  if (!IsRefusedStranger(handle, kind)) return CL_SUCCESS;
  report::Report({.kind = FindingKind::kInvalidHandle,
                  .call = call,
                  .object = Info(Info(kind).usual_type).name,
                  .handle = handle,
                  .what = "cannot have come from a driver",
                  .action = "refused the call"});
  return Info(kind).invalid;
}

bool NeedsLostThreads(const void* handle) {
  const Record* const record = objects::Find(handle);
  return record != nullptr && record->type() != objects::Type::kRootDevice &&
         !record->Has(objects::kMadeInThisFork) &&
         !DriverOf(*record).synchronous;
}

cl_int CheckSlowly(const char* call, const void* handle, Kind kind) {
  const Judgement judgement = Judge(handle, kind);
  return judgement.status == HandleStatus::kUnknown
             ? CheckStranger(call, handle, kind)
             : JudgeUse(call, judgement, kind);
}

}  // namespace clguard::api
