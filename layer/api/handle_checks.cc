#include "layer/api/handle_checks.h"

#include "absl/strings/str_format.h"
#include "layer/objects/lifetime.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::api {

using objects::Kind;
using objects::Record;
using objects::Standing;
using report::FindingKind;

void Blame(FindingKind kind, const char* call, const Record& object,
           Kind expected, std::string_view what, std::string_view action) {
  // A dead record may describe a later object of another kind.
  const bool same = Info(object.type()).kind == expected;
  report::Report(
      {.kind = kind,
       .call = call,
       .object = Info(same ? object.type() : Info(expected).usual_type).name,
       .handle = HandleOf(object),
       .what = what,
       .action = objects::options.observing() ? "forwarded the call" : action,
       .made = same ? object.made() : report::kNoStack,
       .released = same ? object.released() : report::kNoStack});
}

cl_int JudgeUse(const char* call, objects::Judgement judgement, Kind kind) {
  const auto blame = [&](FindingKind finding, std::string_view what,
                         std::string_view action) {
    Blame(finding, call, *judgement.record, kind, what, action);
  };
  switch (judgement.standing) {
    case Standing::kLive:
    case Standing::kUnknown:
      return CL_SUCCESS;
    case Standing::kKept:
      if (CurrentSettings().mode != Mode::kProtect) {
        blame(
            FindingKind::kUseAfterRelease,
            "was released, and only a child, a command or a callback keeps it",
            "let the call through");
      }
      return CL_SUCCESS;
    case Standing::kBorrowed:
      blame(FindingKind::kUseAfterRelease,
            "was released after a query returned it without a reference",
            "undid that release");
      objects::Revive(*judgement.record);
      return CL_SUCCESS;
    case Standing::kDead:
      blame(FindingKind::kUseAfterRelease,
            judgement.record->Has(objects::kFreedByLayer)
                ? "was freed by clguard_shutdown"
                : "was already released",
            "refused the call");
      break;
    case Standing::kWrongKind:
      report::Attempt([&] {
        blame(FindingKind::kWrongKind,
              absl::StrFormat("is really a live %s",
                              Info(judgement.record->type()).name),
              "refused the call");
      });
      break;
  }
  return objects::options.observing() ? CL_SUCCESS : Info(kind).invalid;
}

cl_int CheckSlowly(const char* call, const void* handle, Kind kind) {
  return JudgeUse(call, objects::Judge(handle, kind), kind);
}

}  // namespace clguard::api
