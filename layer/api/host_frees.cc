#include "layer/api/host_frees.h"

#include "absl/strings/str_format.h"
#include "layer/checks/call.h"
#include "layer/platform/hooks/block_sizes.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"
#include "layer/shutdown/await_queue.h"
#include "layer/shutdown/budget.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/gate.h"
#include "layer/timeline/callbacks.h"
#include "layer/timeline/host_uses.h"

namespace clguard::api {
namespace {

using objects::GuardsHostMemory;
using platform::HeapBlock;
using timeline::HostRole;
using timeline::HostUse;
using timeline::HostUses;

std::uint64_t MostHeldBack() { return (GuardsHostMemory() ? 256U : 64U) << 20; }

bool HasRoomFor(HeapBlock block) {
  return timeline::BytesHeldBack() + block.size <= MostHeldBack();
}

HostUses UsesIfSound(HeapBlock block) {
  HostUses uses;
  if (shutdown::RecordsAreSound() && timeline::UsesAreThisProcesses()) {
    report::IgnoringOom([&] { uses = timeline::UsesOf(block); });
  }
  return uses;
}

void Abandon(const HostUses& uses, HostUse::Memory now) {
  for (const auto& use : uses) use->Abandon(now);
}

// Inside a call and outside the program's callbacks, a free is the driver's or
// the layer's, and may be under their locks.
bool IsProgramsFree() {
  return !shutdown::IsInsideCall() || timeline::running_callback != nullptr;
}

// The use that makes a free a fault, or null. Otherwise it is most likely a
// correct program's, which knows more than the layer.
std::shared_ptr<HostUse> FindFault(const HostUses& uses) {
  std::shared_ptr<HostUse> fault;
  if (!IsProgramsFree()) return fault;
  for (const auto& use : uses) {
    // A command's own use says more than its buffer's.
    if (!use->IsCertain() || (fault && fault->facts.role <= use->facts.role)) {
      continue;
    }
    const auto callback = use->callback() != 0
                              ? timeline::FindCallback(use->callback())
                              : nullptr;
    if (callback == nullptr ||
        callback->trigger != timeline::PendingCallback::Trigger::kEvent ||
        !callback->IsOptional()) {
      fault = use;
    }
  }
  return fault;
}

void BlameFree(const char* name, const timeline::HostUseFacts& use,
               const char* action) {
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
         // Naming frames takes time, in which abandoned work would run.
         .always_shows_stacks = GuardsHostMemory()});
  });
}

// Returns whether the block's uses are over. Exit's waits have a budget, and
// these do not.
bool AwaitCommands(const char* name, HeapBlock block) {
  if (!GuardsHostMemory() || shutdown::IsInsideCall() ||
      shutdown::ExitHasBegun()) {
    return false;
  }
  shutdown::Visit visit;
  if (visit.Admit(name, shutdown::CallClass::kWait) !=
      shutdown::Verdict::kProceed) {
    return false;
  }
  for (const auto& use : UsesIfSound(block)) {
    if (!timeline::HasEnded(use->point())) {
      shutdown::AwaitQueue(*timeline::QueueOf(use->point()));
    }
  }
  return UsesIfSound(block).empty();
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
    AwaitCommands(name, block);
    return HasRoomFor(block) || UsesIfSound(block).empty();
  });
  if (!ended && !in_vain.exchange(true) && IsProgramsFree()) {
    report::Warn(absl::StrFormat(
        "more than %d MiB of freed host memory is held back, because only the "
        "program can end its use",
        MostHeldBack() >> 20));
  }
}

// The facts of the fault, if it is one. Keeps no use, so that each can end.
std::optional<timeline::HostUseFacts> FaultIn(HeapBlock block) {
  const auto fault = FindFault(UsesIfSound(block));
  return fault != nullptr ? std::optional(fault->facts) : std::nullopt;
}

bool OnFreeing(const char* name, HeapBlock block,
               const platform::FreeCall& call) {
  if (UsesIfSound(block).empty()) return false;
  const auto fault = FaultIn(block);
  const timeline::PendingCallback* const callback = timeline::running_callback;
  if (!fault && callback != nullptr && callback->ends_uses) {
    Abandon(UsesIfSound(block), HostUse::Memory::kThere);
    return false;
  }
  const bool must_hold = fault && GuardsHostMemory();
  const bool holds = must_hold || HasRoomFor(block);
  // After realloc, which has reported it.
  if (fault && std::string_view(name) != "realloc") {
    BlameFree(name, *fault,
              holds ? "will free it when that use has ended"
                    : "let the call through, as too much is held back");
  }
  if (must_hold) report::IgnoringOom([&] { WaitAtBound(name, block); });
  if (holds && timeline::FreeAfterUses(block, call)) return true;
  Abandon(UsesIfSound(block), HostUse::Memory::kGone);
  return false;
}

// The memory is going at once, unless `may_copy` and this returns true. A copy
// would lack what a read has yet to bring, so only `guard` makes one, and waits
// first if it can.
bool OnTaking(const char* name, HeapBlock block, bool may_copy) {
  if (UsesIfSound(block).empty()) return false;
  const bool copies = may_copy && GuardsHostMemory();
  if (const auto fault = FaultIn(block)) {
    const bool ended = AwaitCommands(name, block);
    BlameFree(name, *fault,
              ended    ? "waited for that first"
              : copies ? "gave the program a copy, and will free the original "
                         "when that use has ended"
                       : "let the call through");
    if (ended) return false;
  }
  if (!copies) Abandon(UsesIfSound(block), HostUse::Memory::kGone);
  return copies;
}

}  // namespace

void GuardHostMemory(HostMemory setting) {
  const bool guards = setting == HostMemory::kGuard;
  if (CurrentSettings().hooks) {
    const bool keeps_sizes = checks::Wants(report::FindingKind::kHostOverrun);
    if (keeps_sizes) platform::KeepBlockSizes();
    platform::PrepareToWatchFrees(
        {OnFreeing,
         [](const char* name, HeapBlock block) {
           return OnTaking(name, block, true);
         },
         [](const char* name, HeapBlock pages) {
           OnTaking(name, pages, false);
         }},
        guards ? platform::Watch::kThorough : platform::Watch::kLight);
    if (keeps_sizes) platform::WatchFrees();
  }
  if (!guards) return;
  platform::WatchFrees();
  if (const auto module = platform::UnwatchedFreer()) {
    report::Warn(absl::StrFormat(
        "CLGUARD_HOST_MEMORY=guard cannot see frees, because %s. Try block.",
        CurrentSettings().hooks
            ? *module + " takes the address of free, has an allocator of its "
                        "own, or cannot be patched"
            : "CLGUARD_HOOKS is off"));
  }
}

}  // namespace clguard::api
