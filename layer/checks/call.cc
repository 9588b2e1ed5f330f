#include "layer/checks/call.h"

#include <utility>

#include "layer/report/log.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/gate.h"

namespace clguard::checks {
namespace {

constinit thread_local Call* innermost_call CLGUARD_FAST_TLS = nullptr;

}  // namespace

bool IsJudging() {
  return !platform::IsDetaching() && !shutdown::ExitHasBegun() &&
         shutdown::RecordsAreSound() && !report::RanOutOfMemory();
}

void Report(Faults& faults) {
  for (const Fault& fault : std::exchange(faults, {})) {
    const Certainty least = CurrentSettings().mode == Mode::kStrict
                                ? Certainty::kPossible
                                : Certainty::kCertain;
    report::Report({.kind = fault.kind,
                    .call = fault.call,
                    .what = fault.what,
                    .action = fault.action,
                    .remedy = fault.remedy,
                    .misused = fault.stack,
                    .variant = fault.variant,
                    .made = fault.other,
                    .made_means = fault.other_means,
                    .notice = fault.certainty < least});
  }
}

bool Call::Go() {
  Call* const outer = std::exchange(innermost_call, this);
  const report::KnownStack known(stack_.value_or(report::kNoStack));
  status_ = go_();
  innermost_call = outer;
  return status_ == CL_SUCCESS;
}

void Call::Names(Kind kind, const void* handle) {
  handles.push_back({kind, handle});
  if (kind == Kind::kQueue && queue == nullptr) {
    queue = static_cast<cl_command_queue>(const_cast<void*>(handle));
  }
}

StackId Call::stack() {
  if (!stack_) stack_ = report::CaptureStack();
  return *stack_;
}

void Call::NoteSubmitted(Point point) {
  if (innermost_call != nullptr) innermost_call->point_ = point;
}

}  // namespace clguard::checks
