#include "layer/api/validation.h"

#include <optional>

#include "layer/api/context_errors.h"
#include "layer/api/query_rules.h"
#include "layer/api/slots.h"
#include "layer/checks/padding.h"
#include "layer/report/log.h"
#include "layer/shutdown/drain.h"

namespace clguard::api {

namespace {

// A query of validation's own. It passes the gate, but is no use of the
// program's, which may well have released the object.
struct OwnQuery : Query {
  static constexpr bool kChecksHandles = false;

  template <class T>
  static cl_int Run(auto call, T handle, auto... args) {
    const objects::Hold held(objects::Known(handle));
    if (held || std::is_same_v<T, cl_device_id>) return call(handle, args...);
    if (call.reached != nullptr) *call.reached = true;  // Nor when observing.
    return CL_INVALID_VALUE;
  }
};

template <class S, class... A>
cl_int CL_API_CALL AskDriver(A... args) {
  return Intercept<OwnQuery>(
      Call<cl_int, A...>{"validation", S::In(objects::next)}, args...);
}

template <class... S>
void InstallQueries() {
  ((S::In(checks::driver) = AskDriver<S>), ...);
}

}  // namespace

void StartValidation(const objects::Dispatch& table) {
  checks::chosen = CurrentSettings().validate;
  checks::core = table;
  InstallQueries<slots::clGetCommandQueueInfo, slots::clGetContextInfo,
                 slots::clGetDeviceInfo, slots::clGetKernelArgInfo,
                 slots::clGetKernelInfo, slots::clGetKernelWorkGroupInfo,
                 slots::clGetProgramBuildInfo, slots::clGetProgramInfo>();
  if (checks::Wants(report::FindingKind::kBufferOverrun)) {
    checks::InstallPadding(objects::next);
    shutdown::after_drain.Set(checks::ConcludeRedZones);
  }
}

cl_int RunValidated(const char* name, absl::FunctionRef<cl_int()> go,
                    void* const& result,
                    absl::FunctionRef<void(checks::Call&)> check) {
  // Only the program's own call may reach its error callback.
  std::optional<HeldErrors> own_errors(std::in_place);
  const auto go_aloud = [&] {
    own_errors.reset();
    const cl_int status = go();
    own_errors.emplace();
    return status;
  };
  const report::KnownStack not_an_outer_calls(report::kNoStack);
  checks::Call call(name, go_aloud, result);
  report::IgnoringOom([&] { check(call); });
  if (!call.ended()) call.Go();
  if (checks::IsJudging()) {
    report::IgnoringOom([&] {
      checks::Explain(call);
      checks::Report(call.faults);
    });
  }
  return call.status();
}

}  // namespace clguard::api
