#include "layer/checks/failed_call.h"

#include <array>

#include "absl/strings/str_format.h"
#include "layer/checks/causes.h"
#include "layer/checks/memory.h"
#include "layer/checks/side_table.h"
#include "layer/report/error_names.h"

namespace clguard::checks {
namespace {

// For each kind of object, if the last call that was to make one failed.
using Stillborn =
    std::array<std::shared_ptr<const Failure>, objects::kKinds.size()>;
constinit std::atomic<bool> any_stillborn = false;

// That is how a program finds out what there is.
bool IsAnAnswer(const Call& call) {
  const std::string_view name = call.name;
  return call.status() == CL_DEVICE_NOT_FOUND ||
         call.status() == CL_PLATFORM_NOT_FOUND_KHR ||
         call.status() == CL_KERNEL_ARG_INFO_NOT_AVAILABLE ||
         name.starts_with("clGetExtensionFunctionAddress") ||
         (call.status() == CL_INVALID_VALUE && name.starts_with("clGet") &&
          call.cause.empty());
}

// Another kind of finding has then named it.
bool HasStaleHandle(const Call& call) {
  return std::ranges::any_of(call.handles, [](const NamedHandle& each) {
    const objects::Record* const record = objects::Find(each.handle);
    return record != nullptr && each.kind != Kind::kDevice &&
           !objects::IsLive(record, each.kind) &&
           !(record->Load().life == objects::Life::kHeld &&
             record->Load().kind == each.kind);
  });
}

std::shared_ptr<const Failure> FailedMakerOfNull(const Call& call) {
  if (std::string_view(call.name).starts_with("clRelease")) return nullptr;
  const Guard guard(locks::checks);
  for (const auto& [kind, handle] : call.handles) {
    auto failure = FailedMakerOf(kind);
    if (handle == nullptr && failure != nullptr) return failure;
  }
  return nullptr;
}

}  // namespace

std::shared_ptr<const Failure> FailedMakerOf(Kind kind) {
  return The<Stillborn>()[static_cast<std::size_t>(kind)];
}

void ForgetFailedMakers() {
  if (!any_stillborn) return;
  const Guard guard(locks::checks);
  The<Stillborn>() = {};
}

std::shared_ptr<const Failure> Explain(Call& call) {
  if (!Wants(FindingKind::kFailedCall) ||
      std::exchange(call.is_explained, true)) {
    return nullptr;
  }
  std::shared_ptr<const Failure> failure;
  if (call.status() != CL_SUCCESS && !IsAnAnswer(call) &&
      !HasStaleHandle(call)) {
    if (const auto maker = FailedMakerOfNull(call)) {
      call.faults.push_back(Ignored(*maker, call, "used the null handle"));
      return nullptr;
    }
    std::string cause = GeneralCause(call);
    if (cause.empty()) cause = call.cause;
    failure = std::make_shared<const Failure>(Failure{
        call.name, call.stack(), call.status(),
        absl::StrFormat("returned %s%s%s", report::ErrorName(call.status()),
                        cause.empty() ? "" : ", because ", cause)});
    call.faults.push_back({.kind = FindingKind::kFailedCall,
                           .certainty = Certainty::kPerhapsHandled,
                           .call = call.name,
                           .stack = call.stack(),
                           .what = failure->what,
                           .remedy = "If the program handles that, all is well",
                           .variant = call.status(),
                           .action = "passed the error on"});
  }
  if (call.makes && (failure != nullptr || any_stillborn)) {
    any_stillborn = true;
    const Guard guard(locks::checks);
    The<Stillborn>()[static_cast<std::size_t>(*call.makes)] = failure;
  }
  return failure;
}

Fault Ignored(const Failure& failure, Call& call, std::string_view how,
              Certainty certainty) {
  return {.kind = FindingKind::kFailedCall,
          .certainty = certainty,
          .call = failure.call,
          .stack = failure.stack,
          .what = absl::StrFormat("%s, and yet the program %s in %s",
                                  failure.what, how, call.name),
          .other = call.stack(),
          .other_means = report::Origin::kUsed,
          // Apart from the notice at the failure.
          .variant = -failure.status,
          .action = "passed the error on"};
}

void NoteLostWrites(const Command& command,
                    const std::shared_ptr<const Failure>& failure) {
  for (const Access& access : command.accesses) {
    // A program that tunes a kernel tries launches until one is refused.
    if (failure && access.view && access.effect != Effect::kReads &&
        (!command.kernel || access.view->memory->writer != command.kernel)) {
      access.view->memory->lost = failure;
    }
  }
}

void CheckLostWrites(Call& call, const Command& command) {
  for (const Access& access : command.accesses) {
    if (access.view && access.effect != Effect::kReads) {
      access.view->memory->lost = nullptr;
      access.view->memory->writer = command.kernel;
    }
  }
  for (const Access& access : command.accesses) {
    if (!access.view || !access.view->memory->lost) continue;
    // The program may be falling back on the host.
    call.faults.push_back(Ignored(*std::exchange(access.view->memory->lost, {}),
                                  call, "read what that was to write",
                                  Certainty::kPossible));
  }
}

}  // namespace clguard::checks
