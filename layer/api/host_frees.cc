#include "layer/api/host_frees.h"

#include "absl/strings/str_format.h"
#include "layer/objects/callbacks.h"
#include "layer/objects/host_uses.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/await_queue.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {
namespace {

using objects::Claims;
using objects::HostRole;
using platform::HeapBlock;

constexpr std::uint64_t kMostHeldBack = 256 << 20;

bool HasRoomFor(HeapBlock block) {
  return objects::BytesHeldBack() + block.size <= kMostHeldBack;
}

std::optional<Claims> ClaimsIfSound(HeapBlock block) {
  std::optional<Claims> claims;
  if (shutdown::RecordsAreSound()) {
    report::IgnoringOom([&] { claims = objects::ClaimsOn(block); });
  }
  return claims;
}

// Inside a call and outside the program's callbacks, a free is the driver's or
// the layer's, and may be under their locks.
bool IsProgramsFree() {
  return !shutdown::IsInsideCall() || objects::running_callback != nullptr;
}

void BlameFree(const char* name, const Claims& claims, const char* action) {
  if (!claims.fault || !IsProgramsFree()) return;
  const objects::HostUseFacts& use = *claims.fault;
  constexpr std::array kRoles = {
      "the source of an unfinished", "the target of an unfinished",
      "the CL_MEM_USE_HOST_PTR array under an unfinished",
      "the CL_MEM_USE_HOST_PTR array of a live object from",
      "the user_data of a pending callback from"};
  report::IgnoringOom([&] {
    report::Report(
        {.kind = report::FindingKind::kFreeInUse,
         .call = name,
         .object = "host memory",
         .handle = reinterpret_cast<const void*>(use.region.start),
         .what = absl::StrFormat(
             "is %s %s", kRoles[static_cast<std::size_t>(use.role)], use.call),
         .action = action,
         .made = use.stack,
         .made_means = use.role == HostRole::kArray ? report::Origin::kMade
                                                    : report::Origin::kEnqueued,
         .always_shows_stacks = true});
  });
}

// Returns whether they are done. Exit's waits have a budget, and these do not.
bool AwaitCommands(const char* name, const Claims& claims) {
  if (shutdown::IsInsideCall() || shutdown::ExitHasBegun()) return false;
  shutdown::Visit visit;
  return visit.Admit(name, shutdown::CallClass::kWait) ==
             shutdown::Verdict::kProceed &&
         std::ranges::all_of(claims.commands, [](objects::Ticket command) {
           return IsDone(command) || shutdown::AwaitQueue(*WorkOf(command));
         });
}

// Only another thread can end a wait for what a user event holds back, or for a
// callback. If a budget passes in vain, no free waits so until there is room.
void WaitAtBound(const char* name, HeapBlock block) {
  static constinit std::atomic<bool> in_vain = false;
  if (HasRoomFor(block)) return void(in_vain = false);
  const bool patient =
      !in_vain && !shutdown::IsInsideCall() && !shutdown::ExitHasBegun();
  const auto deadline = platform::Clock::now() +
                        (patient ? shutdown::Patience() : Duration::zero());
  const bool ended = platform::WaitUntil(deadline, [&] {
    if (const auto claims = ClaimsIfSound(block)) AwaitCommands(name, *claims);
    return HasRoomFor(block) || !ClaimsIfSound(block);
  });
  if (!ended && !in_vain.exchange(true) && IsProgramsFree()) {
    report::Warn(absl::StrFormat(
        "more than %d MiB of freed host memory is held back, because only the "
        "program can end its use",
        kMostHeldBack >> 20));
  }
}

bool OnFreeing(const char* name, HeapBlock block,
               const platform::FreeCall& call) {
  const std::optional<Claims> claims = ClaimsIfSound(block);
  if (!claims) return false;
  if (!claims->blamed) {
    // Most likely a correct program, which knows more than the layer.
    const objects::PendingCallback* const callback = objects::running_callback;
    const bool told =
        callback != nullptr &&
        callback->trigger == objects::PendingCallback::Trigger::kDestructor;
    return !told && HasRoomFor(block) && objects::FreeAfterUses(block, call);
  }
  // After realloc, which has reported it.
  if (std::string_view(name) != "realloc") {
    BlameFree(name, *claims, "will free it when that use has ended");
  }
  report::IgnoringOom([&] { WaitAtBound(name, block); });
  return objects::FreeAfterUses(block, call);
}

// Waits if it can, since a copy would lack what a read has yet to bring.
bool OnResizing(const char* name, HeapBlock block) {
  const std::optional<Claims> claims = ClaimsIfSound(block);
  if (!claims) return false;
  if (!claims->blamed) return true;
  const bool ended = AwaitCommands(name, *claims) && !ClaimsIfSound(block);
  BlameFree(name, *claims,
            ended ? "waited for that first"
                  : "gave the program a copy, and will free the original when "
                    "that use has ended");
  return !ended;
}

}  // namespace

void GuardHostMemory() {
  static constinit std::atomic<bool> tried = false;
  if (tried.exchange(true)) return;
  if (!CurrentSettings().hooks ||
      !platform::HookProgramFrees({OnFreeing, OnResizing})) {
    report::Warn(absl::StrFormat(
        "CLGUARD_HOST_MEMORY=guard cannot see frees, because %s. Try block.",
        CurrentSettings().hooks ? "the program's imports cannot be redirected"
                                : "CLGUARD_HOOKS is off"));
  }
}

}  // namespace clguard::api
