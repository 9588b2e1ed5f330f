#include "layer/api/callbacks.h"

#include "absl/cleanup/cleanup.h"
#include "layer/api/relay.h"
#include "layer/platform/exit_hooks.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {
namespace {

using objects::CallbackId;
using objects::Record;

void FollowEvent(Callback& callback, Record& event) {
  if (objects::IsUnsetUserEvent(event)) event.Mark(objects::kAwaited);
  if (objects::QueueWork* work = WorkOfEvent(event)) {
    callback.work = work->shared_from_this();
    callback.number = event.payload();
  }
}

// Oclgrind calls back only when a command finishes, and the layer would wait
// for the others in vain.
bool NeverComes(const Record& event) {
  return DriverOf(event).synchronous &&
         (event.type() == objects::Type::kUserEvent ||
          objects::EventStatus(objects::HandleOf<cl_event>(event)) <=
              CL_COMPLETE);
}

}  // namespace

CallbackId AddCallback(const char* call, Trigger trigger, Record* subject,
                       void* function, void* data) {
  if (function == nullptr) return 0;
  const bool on_event = trigger == Trigger::kEvent && subject != nullptr;
  if (on_event) {
    objects::QueueWork* const work = WorkOfEvent(*subject);
    if (work != nullptr) work->NoteAwaited(subject->payload());
  }
  if (objects::options.observing() || (on_event && NeverComes(*subject))) {
    return 0;
  }
  // A library's own destructor may be what releases the object, so a callback
  // that lasts as long as the object must not keep the library loaded.
  const bool lasting =
      trigger == Trigger::kDestructor || trigger == Trigger::kNone;
  CallbackId id = 0;
  report::Attempt([&] {
    auto callback = std::make_shared<Callback>(call, function, data,
                                               lasting ? Pin::kNo : Pin::kYes);
    callback->trigger = trigger;
    callback->repeats = trigger == Trigger::kNone;
    if (subject != nullptr) {
      callback->subject = objects::WeakRef(*subject);
      if (!lasting) callback->hold = objects::Hold(subject);
      if (on_event) FollowEvent(*callback, *subject);
    }
    id = objects::AddCallback(std::move(callback));
  });
  // The program may have made the callback's statics just now.
  platform::RearmExitWatch(platform::Rearm::kIfCheap);
  return id;
}

void RunCallback(void* data, absl::FunctionRef<void(const Callback&)> invoke) {
  if (platform::IsDetaching()) return;
  const auto id = reinterpret_cast<CallbackId>(data);
  const shutdown::CallbackVisit visit;
  const auto callback =
      std::static_pointer_cast<Callback>(objects::FindCallback(id));
  if (callback == nullptr) return;
  if (callback->trigger == Trigger::kDestructor) objects::NoteDestruction();
  if (!visit.MayRun()) {
    callback->trigger = Trigger::kNone;
    return;
  }
  if (!callback->repeats) objects::TakeCallback(id);
  if (!callback->plugin.IsLoaded()) {
    return report::Report({.kind = report::FindingKind::kDroppedCallback,
                           .call = callback->call,
                           .what = callback->plugin.Loss(),
                           .action = "did not call it",
                           .blames_caller = false});
  }
  RunOnCallersThread([&] {
    const auto* outer = std::exchange(objects::running_callback, &*callback);
    const absl::Cleanup restore = [=] { objects::running_callback = outer; };
    invoke(*callback);
  });
}

void AfterRegistering(CallbackId id, cl_int status) {
  if (id == 0 || status == CL_SUCCESS) return;
  const auto callback = objects::FindCallback(id);
  if (callback == nullptr || (status != CL_BUILD_PROGRAM_FAILURE &&
                              status != CL_COMPILE_PROGRAM_FAILURE &&
                              status != CL_LINK_PROGRAM_FAILURE)) {
    objects::TakeCallback(id);
    return;
  }
  // The callback of a failed build may still come, or never: keep it, but let
  // it hold nothing and keep nobody waiting.
  const auto& failed = static_cast<const Callback&>(*callback);
  report::Attempt([&] {
    objects::ReplaceCallback(
        id, std::make_shared<Callback>(failed.call, failed.function,
                                       failed.data, Pin::kNo));
  });
}

}  // namespace clguard::api
