#include "layer/api/dispatch.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "layer/api/allocation_rules.h"
#include "layer/api/callback_rules.h"
#include "layer/api/count_rules.h"
#include "layer/api/enqueue_rules.h"
#include "layer/api/extensions.h"
#include "layer/api/query_rules.h"
#include "layer/api/validation.h"
#include "layer/api/wait_rules.h"

namespace clguard::api {
namespace {

using objects::Dispatch;
using objects::next;

constinit Dispatch table{};
static_assert(sizeof table >= kSlotCount * sizeof(void*));

template <class S, Name kName, class Rule, class R, class... A>
[[gnu::noinline]] R CL_API_CALL Intercepted(A... args) {
  return Intercept<Rule>(Call<R, A...>{kName.text, S::In(next)}, args...);
}

// The most frequent calls would spend more on saving registers for Intercept's
// rare branches than on its checks. So their rule looks first, and picks a
// route.
template <class S, Name kName, class Rule, class R, class... A>
struct Routes {
  static R Ordinary(A... args) {
    return Intercepted<S, kName, Rule, R>(args...);
  }

  // Only between TryBeginVisit and EndVisit.
  static R Next(A... args) { return S::In(next)(args...); }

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

template <class S, Name kName, class Rule, class R, class... A>
void Install(R(CL_API_CALL*& slot)(A...)) {
  slot = Intercepted<S, kName, Rule, R, A...>;
  if constexpr (requires { requires Rule::kPicksRoute; }) {
    slot = Routes<S, kName, Rule, R, A...>::Enter;
  }
  if (S::In(next) == nullptr) slot = nullptr;
}

// A slot of another OS.
template <class S, Name kName, class Rule>
void Install(void*& /*slot*/) {}

template <class S, Name kName, class R, class... A>
void InstallValidation(R(CL_API_CALL*& slot)(A...)) {
  if (slot == nullptr) return;
  slot = [](A... args) {
    return Validate(kCheckerOf<kName>,
                    Call<R, A...>{kName.text, S::In(checks::core)}, args...);
  };
}

// A slot of another OS.
template <class S, Name kName>
void InstallValidation(void*& /*slot*/) {}

template <class R, class... A>
void Mute(R(CL_API_CALL*& slot)(A...), std::string_view name) {
  if (name.starts_with("clGet") && name.ends_with("Info")) return;
  slot = [](A... args) { return Answer<R>(CL_INVALID_OPERATION, args...); };
}

// A slot of another OS.
[[maybe_unused]] void Mute(void*& /*slot*/, std::string_view /*name*/) {}

constinit slots::clGetDeviceIDs::Pointer list_devices = nullptr;
constinit thread_local bool probe_under_way = false;

cl_int CL_API_CALL ListUnlessProbed(cl_platform_id id, cl_device_type type,
                                    cl_uint size, cl_device_id* devices,
                                    cl_uint* count) {
  return std::exchange(probe_under_way, false)
             ? CL_DEVICE_NOT_FOUND
             : list_devices(id, type, size, devices, count);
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
  // Apart, since calls may be passing through `table`.
  Dispatch built{};
#define CLGUARD_SLOT(name, ...) \
  Install<slots::name, #name, __VA_ARGS__>(slots::name::In(built));
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  if (CurrentSettings().validate.any()) {
    StartValidation(built);
#define CLGUARD_SLOT(name, ...) \
  InstallValidation<slots::name, #name>(slots::name::In(built));
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  }
  list_devices = built.clGetDeviceIDs;
  if (list_devices != nullptr) built.clGetDeviceIDs = ListUnlessProbed;
  table = built;
  return true;
}

void MuteOwnCalls() {
#define CLGUARD_SLOT(name, ...) Mute(slots::name::In(objects::own), #name);
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
}

const cl_icd_dispatch& OwnTable() { return table; }

void* OwnEntry(std::string_view name) {
#define CLGUARD_SLOT(member, ...) \
  if (name == #member) return reinterpret_cast<void*>(slots::member::In(table));
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  return nullptr;
}

bool CallArrives(slots::clGetDeviceIDs::Pointer through, cl_platform_id id) {
  probe_under_way = true;
  cl_uint count = 0;
  through(id, CL_DEVICE_TYPE_ACCELERATOR, 0, nullptr, &count);
  return !std::exchange(probe_under_way, false);
}

}  // namespace clguard::api
