#include "layer/shutdown/harm.h"

#include <algorithm>
#include <map>

#include "layer/platform/exit/exit_hooks.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/shutdown/drain.h"
#include "layer/shutdown/gate.h"

namespace clguard::shutdown {
namespace {

using platform::Address;
using timeline::HostRole;
using timeline::HostUse;
using timeline::PendingCallback;

bool PythonIsFinalised() {
  return std::ranges::any_of(
      platform::FindExports("Py_IsInitialized"), [](void* function) {
        return reinterpret_cast<int (*)()>(function)() == 0;
      });
}

const char* WhyCodeIsDead(const void* code) {
  const auto module = platform::ModuleAt(reinterpret_cast<Address>(code));
  if (!module) {
    return "the callback's code was made at run time, by an interpreter that "
           "may have shut down";
  }
  const auto is_named = [&](const char* part) {
    return module->path.find(part) != std::string::npos;
  };
  return std::ranges::any_of(std::array{".cpython-", ".abi3.", ".pyd"},
                             is_named) &&
                 PythonIsFinalised()
             ? "the callback belongs to Python, which has shut down"
             : nullptr;
}

const char* WhyDataIsDead(const PendingCallback& callback) {
  if (callback.data_use == nullptr) return nullptr;
  if (platform::IsInReturnedFrame(callback.data)) {
    return "the callback's data lies in a stack frame that has returned";
  }
  // What a block's destructor has let go of is gone, though the block is not.
  const HostUse::Memory memory = callback.data_use->memory();
  return memory == HostUse::Memory::kGone ||
                 (memory == HostUse::Memory::kHeldBack &&
                  !objects::GuardsHostMemory())
             ? "the callback's data has been freed"
             : nullptr;
}

// An argument of a native kernel that has run.
bool HasBeenRead(const HostUse& use) {
  const timeline::CallbackId kernel = use.facts.native_kernel;
  return kernel != 0 && timeline::FindCallback(kernel) == nullptr &&
         !AnyOtherThread(
             [](const ThreadState& thread) { return thread.callbacks != 0; });
}

bool IsGone(const HostUse& use) {
  const auto& region = use.facts.region;
  const auto* const first = reinterpret_cast<const void*>(region.start);
  return use.memory() == HostUse::Memory::kGone ||
         platform::IsInReturnedFrame(first) ||
         (use.facts.role != HostRole::kArgument &&
          (platform::IsUnmapped(first) ||
           platform::IsUnmapped(
               reinterpret_cast<const void*>(region.end() - 1))));
}

}  // namespace

void DropDeadCallbacks() {
  std::map<const void*, const char*> by_code;
  for (const auto& callback : timeline::AllCallbacks()) {
    const auto [known, is_new] = by_code.try_emplace(callback->function);
    if (is_new) known->second = WhyCodeIsDead(callback->function);
    const char* const data = WhyDataIsDead(*callback);
    callback->hazard = data != nullptr ? data : known->second;
  }
}

std::optional<Harm> FindHarm() {
  timeline::HostUses uses;
  bool any_callback = false;
  for (const auto& callback : timeline::AllCallbacks()) {
    if (callback->hazard != nullptr || !MayCallBack() ||
        WhenDueUnasked(*callback) != Due::kYes) {
      continue;
    }
    any_callback = true;
    if (callback->data_use != nullptr) uses.push_back(callback->data_use);
  }
  for (auto& use : timeline::AllHostUses()) {
    if (HasBeenRead(*use)) continue;
    // During a wait, only a callback can set a user event.
    if (use->point() && (any_callback || !timeline::IsHeldBack(use->point()))) {
      uses.push_back(std::move(use));
    }
  }
  if (uses.empty()) return std::nullopt;

  const auto may_be_freed_unseen =
      platform::UnwatchedFreer() ? platform::FindHeap() : nullptr;
  std::optional<Harm> harm;
  for (const auto& use : uses) {
    if (use->point() && IsGone(*use)) {
      harm = {use->IsCertain()
                  ? "a pending command uses host memory that no longer exists"
                  : "a command that may still be pending uses memory that no "
                    "longer exists",
              use->IsCertain()};
    } else if (may_be_freed_unseen &&
               may_be_freed_unseen(use->facts.region.start)) {
      harm = {
          "pending work uses the heap, and the program's frees cannot be "
          "seen",
          use->IsCertain()};
    }
    if (harm && harm->is_certain) break;
  }
  return harm;
}

}  // namespace clguard::shutdown
