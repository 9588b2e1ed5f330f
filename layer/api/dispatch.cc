#include "layer/api/dispatch.h"

#include <algorithm>
#include <cstring>

#include "layer/api/allocation_rules.h"
#include "layer/api/callback_rules.h"
#include "layer/api/count_rules.h"
#include "layer/api/enqueue_rules.h"
#include "layer/api/extensions.h"
#include "layer/api/query_rules.h"
#include "layer/api/wait_rules.h"

namespace clguard::api {
namespace {

using objects::Dispatch;
using objects::next;

constinit Dispatch table{};

template <auto kMember, Name kName, class Rule, class R, class... A>
[[gnu::noinline]] R CL_API_CALL Intercepted(A... args) {
  return Intercept<Rule>(Call<R, A...>{kName.text, next.*kMember}, args...);
}

// The most frequent calls would spend more on saving registers for Intercept's
// rare branches than on its checks. So their rule looks first, and picks a
// route.
template <auto kMember, Name kName, class Rule, class R, class... A>
struct Routes {
  static R Ordinary(A... args) {
    return Intercepted<kMember, kName, Rule, R>(args...);
  }

  // Only between TryBeginVisit and EndVisit.
  static R Next(A... args) { return (next.*kMember)(args...); }

  // For a call whose handles are all live.
  static R Direct(auto on_success, A... args) {
    if (!shutdown::TryBeginVisit()) [[unlikely]] {
      return Ordinary(args...);
    }
    const R result = Next(args...);
    if constexpr (std::is_pointer_v<R>) {
      if (result != nullptr) on_success(result);
    } else if (result == CL_SUCCESS) {
      on_success();
    }
    return shutdown::EndVisit(result);
  }

  [[gnu::flatten]] static R CL_API_CALL Enter(A... args) {
    return platform::IsDetaching() ? Ordinary(args...)
                                   : Rule::template Route<Routes>(args...);
  }
};

template <auto kMember, Name kName, class Rule, class R, class... A>
void Install(R(CL_API_CALL*& slot)(A...)) {
  slot = Intercepted<kMember, kName, Rule, R, A...>;
  if constexpr (requires { requires Rule::kPicksRoute; }) {
    slot = Routes<kMember, kName, Rule, R, A...>::Enter;
  }
  if (next.*kMember == nullptr) slot = nullptr;
}

// A slot of another OS.
template <auto kMember, Name kName, class Rule>
void Install(void*& /*slot*/) {}

template <class R, class... A>
void Mute(R(CL_API_CALL*& slot)(A...), std::string_view name) {
  if (name.starts_with("clGet") && name.ends_with("Info")) return;
  slot = [](A... args) { return Answer<R>(CL_INVALID_OPERATION, args...); };
}

// A slot of another OS.
[[maybe_unused]] void Mute(void*& /*slot*/, std::string_view /*name*/) {}

// Older headers have no name for the last slot.
using SuggestWorkSize = Call<cl_int, cl_command_queue, cl_kernel, cl_uint,
                             const size_t*, const size_t*, size_t*>;

decltype(SuggestWorkSize::function)& LastSlot(Dispatch& slots) {
  static_assert(sizeof slots >= kSlotCount * sizeof(void*));
  return reinterpret_cast<decltype(SuggestWorkSize::function)*>(
      &slots)[kSlotCount - 1];
}

template <class... A>
cl_int CL_API_CALL InterceptedLast(A... args) {
  return Intercept<Query>(
      SuggestWorkSize{"clGetKernelSuggestedLocalWorkSize", LastSlot(next)},
      args...);
}

}  // namespace

bool SetTarget(const cl_icd_dispatch& target, cl_uint count) {
  Dispatch copy{};
  std::memcpy(static_cast<void*>(&copy), &target,
              std::min(count, kSlotCount) * sizeof(void*));
  if (copy.clGetPlatformIDs == nullptr || copy.clGetPlatformInfo == nullptr ||
      copy.clFinish == nullptr || copy.clFinish == table.clFinish) {
    return false;
  }
  objects::own = next = copy;
#define CLGUARD_ENTRY(name, ...) \
  Install<&cl_icd_dispatch::name, #name, __VA_ARGS__>(table.name);
#include "layer/api/entry_points.def"
#undef CLGUARD_ENTRY
  LastSlot(table) = nullptr;
  if (LastSlot(next) != nullptr) LastSlot(table) = InterceptedLast;
  return true;
}

void MuteOwnCalls() {
#define CLGUARD_ENTRY(name, ...) Mute(objects::own.name, #name);
#include "layer/api/entry_points.def"
#undef CLGUARD_ENTRY
}

const cl_icd_dispatch& OwnTable() { return table; }

void* OwnEntry(std::string_view name) {
#define CLGUARD_ENTRY(member, ...) \
  if (name == #member) return reinterpret_cast<void*>(table.member);
#include "layer/api/entry_points.def"
#undef CLGUARD_ENTRY
  return nullptr;
}

}  // namespace clguard::api
