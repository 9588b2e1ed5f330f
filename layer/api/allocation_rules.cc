#include "layer/api/allocation_rules.h"

#include <vector>

#include "layer/api/count_rules.h"
#include "layer/api/enqueue_rules.h"
#include "layer/report/log.h"
#include "layer/shutdown/await_queue.h"
#include "layer/shutdown/budget.h"

namespace clguard::api {
namespace {

using objects::Hold;
using objects::Kind;
using objects::Record;

Judgement JudgePointer(const void* pointer) {
  if (pointer == nullptr) return {HandleStatus::kUnknown, nullptr};
  return Judge(objects::AllocationKey(pointer), Kind::kAllocation);
}

// On some drivers the free waits, and the program may rely on that. On others
// it must not cost an exit more than the budget, so only one wait is ever in
// vain.
void AwaitUsers(const Record& allocation) {
  static constinit std::atomic<bool> was_in_vain = false;
  if (was_in_vain) return;
  const Duration patience = shutdown::Spending::Left() / 2;
  const auto deadline = platform::Clock::now() + patience;
  if (!shutdown::AwaitQueue(*timeline::QueueOf(allocation.point), deadline) &&
      platform::Clock::now() >= deadline && !was_in_vain.exchange(true)) {
    shutdown::Spending::Add(patience);
  }
}

// The driver frees it, at the program's own request.
bool GiveToDriver(const Hold& allocation) {
  if (allocation && objects::options.stack_when_released()) {
    allocation->released.Set(report::CaptureStack());
  }
  return objects::Disown(allocation);
}

}  // namespace

cl_int FreeAllocation(const char* call, cl_context context, void* pointer,
                      Waits waits, absl::FunctionRef<cl_int()> forward) {
  const Judgement judgement = JudgePointer(pointer);
  if (judgement.status != HandleStatus::kLive) {
    const auto status = OnSurplusRelease(call, judgement, Kind::kAllocation);
    if (status) return *status;
  }
  Record* const record = judgement.record;
  const Record* const own_context = record ? record->parent() : nullptr;
  if (own_context == nullptr || own_context->key() != context) {
    const cl_int error = CheckHandle(call, context, Kind::kContext);
    return error != CL_SUCCESS ? error : forward();
  }

  if (waits == Waits::kNo) {
    timeline::NoteAllocationGoing();
    if (timeline::IsInUse(*record) == timeline::InUse::kYes) {
      AwaitUsers(*record);
      Blame(report::FindingKind::kFreeInUse, call, *record, Kind::kAllocation,
            "is still used by a queued command",
            record->Load().holds == 0 ? "waited for that first"
                                      : "will free it when that has finished");
    }
    // The last command to let go frees it.
    if (record->Load().holds != 0) {
      objects::Release(*record, Kind::kAllocation);
      return CL_SUCCESS;
    }
  }
  if (waits == Waits::kYes) timeline::AllMayHaveEnded();
  // The hold keeps the record, though not the memory, until the end.
  const Hold hold(record);
  if (!GiveToDriver(hold)) return CL_SUCCESS;  // Another thread won.
  const cl_int status = forward();
  objects::LeaveParents(*record);
  return status;
}

cl_int EnqueueFree::Run(EnqueueFreeCall call, cl_command_queue queue,
                        cl_uint count, void** pointers, FreeCallback callback,
                        void* data, cl_uint wait_count,
                        const cl_event* wait_list, cl_event* event) {
  // With a callback the driver frees nothing; the callback may call clSVMFree.
  const bool frees = callback == nullptr && pointers != nullptr;
  std::vector<void*> kept;
  std::vector<Hold> freed;
  cl_int error = CL_SUCCESS;
  if (frees && report::IgnoringOom([&] {
        kept.assign(pointers, pointers + count);
        freed.reserve(count);
      })) {
    std::erase_if(kept, [&](void* pointer) {
      const Judgement judgement = JudgePointer(pointer);
      if (judgement.status == HandleStatus::kLive) {
        freed.emplace_back(judgement.record);
        return false;
      }
      const auto status =
          OnSurplusRelease(call.name, judgement, Kind::kAllocation);
      if (status.value_or(CL_SUCCESS) != CL_SUCCESS) error = *status;
      return status.has_value() && objects::MayAct();
    });
    if (error != CL_SUCCESS) return error;
    if (kept.empty() && count != 0) {
      // The program still expects a command, with its event.
      const Call<cl_int, cl_command_queue, cl_uint, const cl_event*, cl_event*>
          marker{call.name, objects::own.clEnqueueMarkerWithWaitList};
      return Marker::Run(marker, queue, wait_count, wait_list, event);
    }
    if (kept.size() != count) {
      count = static_cast<cl_uint>(kept.size());
      pointers = kept.data();
    }
  }

  const timeline::CallbackId id =
      Wrap(call.name, Trigger::kCommand, objects::Known(queue), callback, data);
  const cl_int status = Enqueue<>::Run(call, queue, count, pointers, callback,
                                       data, wait_count, wait_list, event);
  AfterRegistering(id, status, queue);
  for (const Hold& allocation : freed) {
    if (status == CL_SUCCESS && GiveToDriver(allocation)) {
      objects::LeaveParents(*allocation);
    }
  }
  return status;
}

}  // namespace clguard::api
