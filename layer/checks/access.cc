#include "layer/checks/access.h"

#include "absl/strings/str_format.h"
#include "layer/checks/kernels.h"
#include "layer/checks/memory.h"

namespace clguard::checks {

std::optional<Certainty> Conflict(const Footprint& one,
                                  const Footprint& other) {
  const Effect most = std::max(one.effect, other.effect);
  if (most == Effect::kReads || !FirstCommon(one.reach(), other.reach())) {
    return std::nullopt;
  }
  return most == Effect::kWrites && one.happens && other.happens &&
                 (Covers(one.sure, other.span) ||
                  Covers(other.sure, one.span) ||
                  FirstCommon(one.sure, other.sure))
             ? Certainty::kCertain
             : Certainty::kPossible;
}

std::string Naming(const Author& author, int argument) {
  if (author.kernel == nullptr || argument < 0) return author.call;
  return absl::StrFormat("%s of kernel \"%s\"",
                         author.kernel->Naming(static_cast<cl_uint>(argument)),
                         author.kernel->name);
}

const char* Verb(const Footprint& footprint) {
  if (footprint.effect == Effect::kReads) {
    return footprint.happens ? "reads" : "may read";
  }
  return footprint.effect == Effect::kWrites && footprint.happens ? "writes"
                                                                  : "may write";
}

std::string Naming(const Access& access, Address byte) {
  if (access.view == nullptr) {
    return absl::StrFormat("byte %d of host memory %#x",
                           byte - access.span.start, access.span.start);
  }
  return absl::StrFormat("byte %d of %s %p", byte - access.view->whole.start,
                         Info(access.view->type).name, access.view->handle);
}

std::string Subject(const Command& command, const Access& access) {
  return command.kernel ? Naming(command, access.argument) : "it";
}

std::string Meeting(const Command& command, const Access& access,
                    const Footprint& other) {
  const Address byte = FirstCommon(access.sure, other.sure)
                           .value_or(FirstCommon(access.reach(), other.reach())
                                         .value_or(access.span.start));
  return absl::StrFormat("%s %s %s", Subject(command, access), Verb(access),
                         Naming(access, byte));
}

}  // namespace clguard::checks
