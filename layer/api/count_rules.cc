#include "layer/api/count_rules.h"

#include "layer/objects/devices.h"
#include "layer/objects/queue_work.h"
#include "layer/settings.h"

namespace clguard::api {
namespace {

using objects::Kind;
using objects::Record;
using objects::Standing;

// In observe mode the driver gets every call, whatever the layer made of it.
std::optional<cl_int> Handled(cl_int status) {
  if (objects::options.observing()) return std::nullopt;
  return status;
}

bool IsRootDevice(void* handle, Kind kind) {
  if (kind != Kind::kDevice) return false;
  const Record* record = objects::Find(handle);
  // A dead sub-device must not be shown to the driver, even in a query.
  if (record == nullptr ||
      objects::Judge(handle, kind).standing == Standing::kUnknown) {
    record = objects::DeviceRecord(static_cast<cl_device_id>(handle));
  }
  return record != nullptr && record->type() == objects::Type::kRootDevice;
}

void FlushBeforeRelease(Record& queue) {
  // A synchronous driver would run the work here, which it does not otherwise.
  if (objects::options.observing() || DriverOf(queue).synchronous) return;
  if (const objects::Hold hold(&queue); hold && IsLive(&queue, Kind::kQueue)) {
    WorkOf(queue).Flush();
  }
}

}  // namespace

std::optional<cl_int> OnRetain(const char* call, void* handle, Kind kind) {
  if (IsRootDevice(handle, kind)) return Handled(CL_SUCCESS);
  while (true) {
    const objects::Judgement judgement = objects::Judge(handle, kind);
    switch (judgement.standing) {
      case Standing::kUnknown:
        return std::nullopt;
      case Standing::kLive:
        if (TryRetain(*judgement.record, kind)) return Handled(CL_SUCCESS);
        continue;
      case Standing::kKept:
        JudgeUse(call, judgement, kind);
        objects::Revive(*judgement.record);
        return Handled(CL_SUCCESS);
      case Standing::kBorrowed:  // JudgeUse revives it; the retain comes next.
        JudgeUse(call, judgement, kind);
        continue;
      default: {
        const cl_int status = JudgeUse(call, judgement, kind);
        // The driver may still have it, and then the next release is in order.
        if (objects::options.observing() &&
            judgement.record->Load().kind == kind) {
          objects::Revive(*judgement.record);
        }
        return Handled(status);
      }
    }
  }
}

std::optional<cl_int> OnRelease(const char* call, void* handle, Kind kind) {
  if (IsRootDevice(handle, kind)) {
    objects::CountRootDeviceRelease();
    return Handled(CL_SUCCESS);
  }
  while (true) {
    Record* const record = objects::Find(handle);
    if (record == nullptr) return std::nullopt;
    if (kind == Kind::kQueue && record->Load().count > 1) {
      FlushBeforeRelease(*record);
    }
    if (objects::Release(*record, kind)) return Handled(CL_SUCCESS);
    const objects::Judgement judgement = objects::Judge(handle, kind);
    if (judgement.standing != Standing::kLive) {
      return OnSurplusRelease(call, judgement, kind);
    }
  }
}

std::optional<cl_int> OnSurplusRelease(const char* call,
                                       objects::Judgement judgement,
                                       Kind kind) {
  if (judgement.standing == Standing::kUnknown) return std::nullopt;
  if (judgement.standing == Standing::kWrongKind) {
    return Handled(JudgeUse(call, judgement, kind));
  }
  if (judgement.record->Has(objects::kFreedByLayer)) return CL_SUCCESS;
  const bool strict = CurrentSettings().mode == Mode::kStrict;
  Blame(report::FindingKind::kDoubleRelease, call, *judgement.record, kind,
        "was already released",
        strict ? "refused the call" : "ignored the call");
  return Handled(strict ? Info(kind).invalid : CL_SUCCESS);
}

}  // namespace clguard::api
