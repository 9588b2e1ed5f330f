#include "layer/api/callbacks.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "layer/api/detaching.h"
#include "layer/api/journal_seat.h"
#include "layer/api/relay.h"
#include "layer/objects/lookup.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"
#include "layer/timeline/events.h"

namespace clguard::api {
namespace {

using objects::Record;
using timeline::CallbackId;
using timeline::HostUse;
using timeline::Point;

// Oclgrind calls back only when a command finishes, and the layer would wait
// for the others in vain.
bool NeverComes(const Record& event) {
  return DriverOf(event).synchronous && !timeline::IsUnsetUserEvent(event) &&
         timeline::HasEnded(event.point);
}

void NoteCalledBack(Point command) {
  if (timeline::Queue* queue = timeline::QueueOf(command)) {
    queue->last_called_back.Raise(command.number());
  }
}

void SetSubject(Callback& callback, Record& subject) {
  callback.subject = objects::WeakRef(subject);
  callback.ends_uses = callback.trigger == Trigger::kDestructor &&
                       !DriverOf(subject).destructs_early;
  if (callback.trigger == Trigger::kBuild) {
    callback.hold = timeline::LateHold(&subject);
  } else if (callback.trigger != Trigger::kDestructor) {
    subject.Mark(objects::kKeptByDriver);  // Which passes it to the callback.
  } else if (const objects::Hold mem(&subject);
             mem && mem->Has(objects::kHasHostSide) && objects::Bytes(*mem)) {
    callback.array = mem->details<objects::HostDetails>()->array;
  }
  if (subject.type() == objects::Type::kEvent) {
    callback.command.Set(subject.point);
  }
}

void BeginDataUse(Callback& callback) {
  callback.data_use =
      HostUse::Begin({timeline::HostRole::kCallbackData,
                      objects::HostRegion::Of(callback.data, 1), callback.call,
                      timeline::StackForHostUse()});
  // It may never come, as the program may know.
  if (callback.data_use != nullptr &&
      (callback.repeats || (callback.trigger == Trigger::kDestructor &&
                            !objects::GuardsHostMemory()))) {
    callback.data_use->Excuse();
  }
}

// What the program learns from being called.
void Learn(const Callback& callback, cl_int status) {
  if (const auto& use = callback.data_use; use && !callback.repeats) {
    // The callback may free its data.
    use->memory() == HostUse::Memory::kThere && !objects::GuardsHostMemory()
        ? use->Abandon(HostUse::Memory::kThere)
        : use->Excuse();
  }
  Record* const subject = callback.subject.get();
  if (callback.trigger == Trigger::kDestructor) {
    timeline::NoteDestruction();
    if (subject != nullptr) NoteCalledBack(subject->point);
    if (callback.ends_uses && callback.array.start != 0)
      timeline::AbandonArray(callback.array);
  }
  if (status <= CL_COMPLETE && subject != nullptr) {
    timeline::NoteStatus(subject, status);
  } else if (callback.trigger != Trigger::kBuild) {
    timeline::AllMayHaveEnded();
  }
}

void ReportDropped(const Callback& callback, std::string_view why) {
  report::Report({.kind = report::FindingKind::kDroppedCallback,
                  .call = callback.call,
                  .what = why,
                  .action = "did not call it",
                  .blames_caller = false});
}

}  // namespace

CallbackId AddCallback(const char* call, Trigger trigger, Record* subject,
                       void* function, void* data, cl_int status) {
  if (function == nullptr) return 0;
  const bool on_event = trigger == Trigger::kEvent && subject != nullptr;
  if (on_event) NoteCalledBack(subject->point);
  if (!objects::MayAct() || (on_event && NeverComes(*subject))) return 0;
  CallbackId id = 0;
  report::IgnoringOom([&] {
    auto callback = std::make_shared<Callback>(call, function, data);
    callback->trigger = trigger;
    callback->repeats = trigger == Trigger::kNone;
    callback->on_completion = status == CL_COMPLETE;
    if (subject != nullptr) SetSubject(*callback, *subject);
    if (data != nullptr) BeginDataUse(*callback);
    HostUse* const use = callback->data_use.get();
    id = timeline::AddCallback(callback);
    if (use != nullptr) use->callback.Set(id);
  });
  // The program may have made the callback's statics just now.
  platform::RearmExitWatch(platform::Rearm::kIfCheap);
  return id;
}

void RunCallback(void* data, cl_int status,
                 absl::FunctionRef<void(const Callback&)> invoke) {
#if defined(_WIN32)
  if (platform::IsDetaching()) return RunCallbackWhileDetaching(data, invoke);
#endif
  const auto id = reinterpret_cast<CallbackId>(data);
  const shutdown::CallbackVisit visit;
  const timeline::InCallback in_callback;
  const report::KnownStack not_the_calls(report::kNoStack);
  const auto callback =
      std::static_pointer_cast<Callback>(timeline::FindCallback(id));
  if (callback == nullptr) return;
  Learn(*callback, status);
  if (!shutdown::MayCallBack()) {
    callback->trigger = Trigger::kNone;
    return;
  }
  // Counted first, so that an unloading thread always finds it in one place.
  const PluginCall call(callback->plugin.get());
  if (!callback->repeats) timeline::TakeCallback(id);
  if (const char* hazard = callback->hazard) {
    return ReportDropped(*callback, hazard);
  }
  if (!call.IsLoaded(callback->function)) {
    report::IgnoringOom([&] {
      ReportDropped(
          *callback,
          absl::StrFormat("the callback's library %s was unloaded",
                          report::ShortName(callback->plugin->module.path)));
    });
    return;
  }
  const journal::InCallback journaled;
  RunOnCallersThread([&] {
    const auto* outer = std::exchange(timeline::running_callback, &*callback);
    const absl::Cleanup restore = [=] { timeline::running_callback = outer; };
    invoke(*callback);
  });
}

void AfterRegistering(CallbackId id, cl_int status, cl_command_queue queue) {
  if (id == 0 || (status == CL_SUCCESS && queue == nullptr)) return;
  const auto callback = timeline::FindCallback(id);
  if (callback == nullptr) return;
  if (status == CL_SUCCESS) {
    if (const timeline::Queue* lane =
            timeline::QueueOf(objects::Known(queue))) {
      callback->command.Set(lane->Tail());
    }
    return;
  }
  if ((status != CL_BUILD_PROGRAM_FAILURE &&
       status != CL_COMPILE_PROGRAM_FAILURE &&
       status != CL_LINK_PROGRAM_FAILURE)) {
    timeline::TakeCallback(id);
    return;
  }
  // The callback of a failed build may still come, or never: keep it, but let
  // it hold nothing and keep nobody waiting.
  const auto& failed = static_cast<const Callback&>(*callback);
  report::IgnoringOom([&] {
    timeline::ReplaceCallback(
        id,
        std::make_shared<Callback>(failed.call, failed.function, failed.data));
  });
}

}  // namespace clguard::api
