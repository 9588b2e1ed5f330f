// The functions of include/clguard/clguard.h.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clguard/clguard.h"
#include "layer/checks/buffer_overrun.h"
#include "layer/checks/failed_call.h"
#include "layer/entry/recording.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/entry/test_settings.h"
#include "layer/objects/census.h"
#include "layer/objects/scopes.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/gate.h"
#include "layer/shutdown/on_request.h"
#include "layer/timeline/callbacks.h"

namespace clguard {
namespace {

// The library's TLS comes out of a small reserve, so it holds only a pointer.
// Each distinct text is kept for good, of which there are few.
constinit thread_local const char* last_error = "";

int Fail(int result, const std::string& why) {
  struct Text {
    std::string text;
    const Text* older;
  };
  static constinit std::atomic<const Text*> texts = nullptr;
  const Text* known = texts;
  while (known != nullptr && known->text != why) known = known->older;
  if (known == nullptr) {
    auto* const added = new Text{why, texts};
    while (!texts.compare_exchange_weak(added->older, added)) {
    }
    known = added;
  }
  last_error = known->text.c_str();
  return result;
}

template <class Function>
Function* Export(platform::Address copy, const char* name) {
  return reinterpret_cast<Function*>(platform::FindExport(copy, name));
}

// Runs `body`, or else the same function of the copy that guards the process.
template <class R, class... A>
R Dispatch(const char* name, R (*body)(A...), A... args) {
  if (platform::IsDetaching()) return CLGUARD_INACTIVE;
  R result = CLGUARD_OUT_OF_MEMORY;
  const bool had_memory = report::IgnoringOom([&] {
    const platform::Address copy = OtherGuardingCopy();
    auto* const theirs = copy != 0 ? Export<R(A...)>(copy, name) : nullptr;
    result = (theirs != nullptr ? theirs : body)(args...);
    if (theirs != nullptr && result < 0) {
      Fail(0, Export<const char*()>(copy, "clguard_last_error")());
    }
  });
  if (!had_memory) last_error = "out of memory";
  return result;
}

int Inactive() {
  return Fail(CLGUARD_INACTIVE,
              WhyPassive() ? WhyPassive() : "no loader has started the layer");
}

// Whether every OpenCL library in the process leads to the layer.
int Covers() {
  const std::optional<std::string> bypass = entry::Bypass();
  return bypass ? Fail(CLGUARD_INACTIVE, *bypass) : CLGUARD_OK;
}

int IsActive() {
  entry::StartIfPending();
  return IsGuarding() && Covers() == CLGUARD_OK ? 1 : 0;
}

int Enable() {
  entry::AllowLateJournal();
  if (IsGuarding()) {
    entry::PrepareToEnable();
    entry::FinishEnabling();
    return Covers();
  }
  const auto get_platforms = reinterpret_cast<decltype(&clGetPlatformIDs)>(
      platform::FindLoaderEntry());
  const auto self =
      platform::ModuleAt(reinterpret_cast<platform::Address>(&Enable));
  if (get_platforms == nullptr || !self) {
    return Fail(CLGUARD_INACTIVE, "no OpenCL loader is installed");
  }
  if (self->path.find(platform::kListSeparator) != std::string::npos) {
    return Fail(CLGUARD_INACTIVE,
                absl::StrFormat("OPENCL_LAYERS cannot hold the path %s, "
                                "because it contains '%c'",
                                self->path, platform::kListSeparator));
  }

  if (const char* why = entry::PrepareToEnable()) {
    return Fail(CLGUARD_INACTIVE, why);
  }

  // Last in the list is nearest to the program.
  const std::string variable = "OPENCL_LAYERS";
  const std::optional<std::string> before = platform::GetVariable(variable);
  const std::string path = platform::PathForLoader(self->path);
  platform::SetVariable(variable,
                        before && !before->empty()
                            ? *before + platform::kListSeparator + path
                            : path);
  cl_uint platforms = 0;
  get_platforms(0, nullptr, &platforms);
  platform::SetVariable(variable, before);
  entry::FinishEnabling();

  if (IsGuarding()) return Covers();
  if (OtherGuardingCopy() != 0) return Dispatch("clguard_enable", Enable);
  if (WhyPassive() != nullptr) return Inactive();
  return Fail(
      CLGUARD_INACTIVE,
      platforms == 0
          ? "no OpenCL platform is installed"
          : "the OpenCL loader did not start the layer: either OpenCL "
            "was used before clguard_enable, or the library is a driver and "
            "no loader and needs clguard's stand-in, or it ignores "
            "OPENCL_LAYERS in a privileged process");
}

int SetOption(const char* name, const char* value) {
  if (name == nullptr || value == nullptr) {
    return Fail(CLGUARD_INVALID_ARGUMENT, "a name and a value are required");
  }
  LoadSettings();
  const Settings& now = CurrentSettings();
  if (Settings wanted = now;
      (IsGuarding() || WhyPassive()) && !wanted.Set(name, value) &&
      (wanted.mode != now.mode || wanted.hooks != now.hooks ||
       wanted.host_memory != now.host_memory ||
       wanted.late_calls != now.late_calls || wanted.validate != now.validate ||
       (wanted.journal != now.journal && !entry::CanChangeJournal()))) {
    return Fail(
        CLGUARD_TOO_LATE,
        absl::StrFormat("%s cannot change once OpenCL has started", name));
  }
  const auto fault = ChangeSetting(name, value);
  if (CurrentSettings().journal != now.journal) entry::FollowJournalSetting();
  return fault ? Fail(CLGUARD_INVALID_ARGUMENT, *fault) : CLGUARD_OK;
}

int UseTestSettings() {
  int result = CLGUARD_OK;
  for (const auto& [name, value] : entry::kTestSettings) {
    const std::string variable = std::string(kSettingPrefix) + name;
    if (platform::GetVariable(variable).value_or("").empty()) {
      result = std::min(result, SetOption(name, value));
    }
  }
  return result;
}

template <const char* (*kAction)()>
int Finish() {
  if (!IsGuarding()) return Inactive();
  const char* const left = kAction();
  return left != nullptr ? Fail(CLGUARD_UNFINISHED, left) : CLGUARD_OK;
}

int UnknownKind(const char* kind, const auto& kinds, auto name_of) {
  return Fail(CLGUARD_INVALID_ARGUMENT,
              absl::StrFormat(
                  "\"%s\" is not one of: %s", kind,
                  absl::StrJoin(kinds, ", ", [&](std::string* out, auto each) {
                    out->append(each.*name_of);
                  })));
}

std::int64_t LiveCount(const char* kind) {
  if (!IsGuarding()) return Inactive();
  const auto census = objects::Census();
  std::int64_t total = 0;
  for (const auto& objects : census) {
    const auto live = static_cast<std::int64_t>(objects.live);
    if (kind && absl::EqualsIgnoreCase(kind, std::string(objects.kind))) {
      return live;
    }
    total += live;
  }
  return kind ? UnknownKind(kind, census, &report::Summary::Objects::kind)
              : total;
}

std::int64_t FindingCount(const char* kind) {
  if (!IsGuarding()) return Inactive();
  const auto parsed = kind ? report::ParseFindingKind(kind) : std::nullopt;
  if (kind != nullptr && !parsed) {
    return UnknownKind(kind, report::kFindingKinds,
                       &report::FindingKindInfo::name);
  }
  return static_cast<std::int64_t>(report::FindingCount(parsed));
}

std::int64_t CopyReport(char* buffer, size_t size) {
  if (!IsGuarding()) return Inactive();
  return std::snprintf(buffer, buffer != nullptr ? size : 0, "%s",
                       report::RenderReport().c_str());
}

std::int64_t BeginScope() {
  entry::StartIfPending();
  if (!IsGuarding()) return Inactive();
  checks::ForgetFailedMakers();
  return objects::BeginScope();
}

bool AnyCallbackIsLeft() {
  return !timeline::AllCallbacks().empty() ||
         shutdown::AnyOtherThread([](const shutdown::ThreadState& thread) {
           return thread.callbacks != 0;
         });
}

std::int64_t EndScope(std::int64_t scope, clguard_finding_callback callback,
                      void* user_data) {
  if (!IsGuarding()) return Inactive();
  // A callback may be about to release them: clFinish does not wait for it.
  // And an overrun shows only once its launch has run.
  if ((AnyCallbackIsLeft() && objects::ScopeHasReferences(scope)) ||
      checks::AnyRedZoneIsDue()) {
    shutdown::DrainNow();
  }
  const auto findings = objects::EndScope(scope);
  if (!findings) {
    return Fail(CLGUARD_INVALID_ARGUMENT, "that scope is not open");
  }
  for (const objects::ScopeFinding& finding : *findings) {
    if (callback == nullptr) break;
    callback(report::Info(finding.kind).name.data(), finding.message.c_str(),
             user_data);
  }
  return std::ssize(*findings);
}

}  // namespace
}  // namespace clguard

using clguard::Dispatch;

const char* clguard_version() { return CLGUARD_VERSION; }

const char* clguard_last_error() {
  return clguard::platform::IsDetaching() ? "the process is ending"
                                          : clguard::last_error;
}

int clguard_enable() { return Dispatch(__func__, clguard::Enable); }

int clguard_is_active() { return Dispatch(__func__, clguard::IsActive) == 1; }

int clguard_set_option(const char* name, const char* value) {
  return Dispatch(__func__, clguard::SetOption, name, value);
}

int clguard_use_test_settings() {
  return Dispatch(__func__, clguard::UseTestSettings);
}

int clguard_drain() {
  return Dispatch(__func__, clguard::Finish<clguard::shutdown::DrainNow>);
}

int clguard_shutdown() {
  return Dispatch(__func__, clguard::Finish<clguard::shutdown::ShutDownNow>);
}

int64_t clguard_live_count(const char* kind) {
  return Dispatch(__func__, clguard::LiveCount, kind);
}

int64_t clguard_finding_count(const char* kind) {
  return Dispatch(__func__, clguard::FindingCount, kind);
}

int64_t clguard_report(char* buffer, size_t size) {
  return Dispatch(__func__, clguard::CopyReport, buffer, size);
}

int64_t clguard_scope_begin() {
  return Dispatch(__func__, clguard::BeginScope);
}

int64_t clguard_scope_end(int64_t scope, clguard_finding_callback callback,
                          void* user_data) {
  return Dispatch(__func__, clguard::EndScope, scope, callback, user_data);
}

void clguard_set_finding_callback(clguard_finding_callback callback,
                                  void* user_data) {
  if (clguard::platform::IsDetaching()) return;
  const char* const name = __func__;
  clguard::report::IgnoringOom([&] {
    if (const auto copy = clguard::OtherGuardingCopy()) {
      clguard::Export<decltype(clguard_set_finding_callback)>(copy, name)(
          callback, user_data);
    } else {
      clguard::report::SetListener(callback, user_data);
    }
  });
}
