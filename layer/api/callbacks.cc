#include "layer/api/callbacks.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "layer/api/relay.h"
#include "layer/objects/command.h"
#include "layer/objects/handle_status.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {
namespace {

using objects::CallbackId;
using objects::Record;

// Oclgrind calls back only when a command finishes, and the layer would wait
// for the others in vain.
bool NeverComes(const Record& event) {
  return DriverOf(event).synchronous &&
         (event.Has(objects::kDone) || IsDone(event.ticket()));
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
                       void* function, void* data) {
  if (function == nullptr) return 0;
  const bool on_event = trigger == Trigger::kEvent && subject != nullptr;
  if (on_event) NoteAwaited(*subject);
  if (!objects::MayAct() || (on_event && NeverComes(*subject))) return 0;
  const bool lasting =
      trigger == Trigger::kDestructor || trigger == Trigger::kNone;
  CallbackId id = 0;
  report::IgnoringOom([&] {
    auto callback = std::make_shared<Callback>(call, function, data);
    callback->trigger = trigger;
    callback->repeats = trigger == Trigger::kNone;
    if (subject != nullptr) {
      callback->subject = objects::WeakRef(*subject);
      if (!lasting) callback->hold = objects::Hold(subject);
      if (on_event) callback->command.Set(subject->ticket());
    }
    if (objects::GuardsHostMemory() && data != nullptr) [[unlikely]] {
      callback->data_use = objects::HostUse({objects::HostRole::kCallbackData,
                                             objects::HostRegion::Of(data, 1),
                                             call, objects::StackForHostUse()});
      if (callback->repeats) callback->data_use.Doubt();  // It may never come.
    }
    id = objects::AddCallback(std::move(callback));
  });
  // The program may have made the callback's statics just now.
  platform::RearmExitWatch(platform::Rearm::kIfCheap);
  return id;
}

void RunCallback(void* data, bool completes,
                 absl::FunctionRef<void(const Callback&)> invoke) {
  if (platform::IsDetaching()) return;
  const auto id = reinterpret_cast<CallbackId>(data);
  const shutdown::CallbackVisit visit;
  const auto callback =
      std::static_pointer_cast<Callback>(objects::FindCallback(id));
  if (callback == nullptr) return;
  if (callback->trigger == Trigger::kDestructor) objects::NoteDestruction();
  callback->data_use.Doubt();  // The callback may free it.
  if (completes && callback->hold) {
    NoteComplete(*callback->hold);
  } else if (callback->trigger != Trigger::kBuild) {
    objects::DoubtCommands();
  }
  if (!visit.MayRun()) {
    callback->trigger = Trigger::kNone;
    return;
  }
  // Counted first, so that an unloading thread always finds it in one place.
  const PluginCall call(callback->plugin.get());
  if (!callback->repeats) objects::TakeCallback(id);
  if (callback->data_is_gone) {
    return ReportDropped(
        *callback,
        "the callback's data lies in a stack frame that has returned");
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
  RunOnCallersThread([&] {
    const auto* outer = std::exchange(objects::running_callback, &*callback);
    const absl::Cleanup restore = [=] { objects::running_callback = outer; };
    invoke(*callback);
  });
}

void AfterRegistering(CallbackId id, cl_int status, cl_command_queue queue) {
  if (id == 0 || (status == CL_SUCCESS && queue == nullptr)) return;
  const auto callback = objects::FindCallback(id);
  if (callback == nullptr) return;
  if (status == CL_SUCCESS) {
    if (const objects::QueueWork* work = WorkOfQueue(objects::Known(queue))) {
      callback->command.Set(work->TicketOf(work->enqueued()));
    }
    return;
  }
  if ((status != CL_BUILD_PROGRAM_FAILURE &&
       status != CL_COMPILE_PROGRAM_FAILURE &&
       status != CL_LINK_PROGRAM_FAILURE)) {
    objects::TakeCallback(id);
    return;
  }
  // The callback of a failed build may still come, or never: keep it, but let
  // it hold nothing and keep nobody waiting.
  const auto& failed = static_cast<const Callback&>(*callback);
  report::IgnoringOom([&] {
    objects::ReplaceCallback(
        id,
        std::make_shared<Callback>(failed.call, failed.function, failed.data));
  });
}

}  // namespace clguard::api
