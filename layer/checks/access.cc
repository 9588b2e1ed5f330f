#include "layer/checks/access.h"

#include "absl/strings/str_format.h"
#include "layer/checks/kernels.h"
#include "layer/checks/memory.h"

namespace clguard::checks {

std::optional<Certainty> Conflict(const Footprint& one,
                                  const Footprint& other) {
  const Effect most = std::max(one.effect, other.effect);
  if (most == Effect::kReads || !FirstCommon(one.span, other.span)) {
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

std::string Naming(const Access& access) {
  return access.view != nullptr
             ? absl::StrFormat("%s %p", Info(access.view->type).name,
                               access.view->handle)
             : absl::StrFormat("host memory %#x", access.span.start);
}

std::string Naming(const Access& access, Address byte) {
  const Address start =
      access.view != nullptr ? access.view->whole.start : access.span.start;
  return absl::StrFormat("byte %d of %s", byte - start, Naming(access));
}

}  // namespace clguard::checks
