#include "layer/api/validation.h"

#include <optional>

#include "layer/api/context_errors.h"
#include "layer/checks/padding.h"
#include "layer/report/log.h"
#include "layer/shutdown/drain.h"

namespace clguard::api {

void StartValidation(const objects::Dispatch& table) {
  checks::chosen = CurrentSettings().validate;
  checks::core = table;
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
