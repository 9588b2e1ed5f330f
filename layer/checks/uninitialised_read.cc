#include "layer/checks/uninitialised_read.h"

#include "absl/strings/str_format.h"
#include "layer/checks/memory.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/lookup.h"

namespace clguard::checks {
namespace {

// No checker sees what these write.
bool MayHaveUnseenWriters() {
  return objects::CreatedCount(objects::Type::kCommandBuffer) != 0 ||
         objects::MayBeMadeUnseen(Kind::kEvent);
}

std::optional<Fault> FaultIn(const Command& command, const Access& access) {
  const Memory& memory = *access.view->memory;
  if ((access.effect != Effect::kReads && !access.reads_first) ||
      (command.maps && memory.is_only_staging)) {
    return std::nullopt;
  }
  std::optional<Region> gap = memory.written.FirstGap(access.span);
  if (!gap) return std::nullopt;
  const bool is_blank = !memory.written.Meets(access.span);
  const bool only_reads = access.effect == Effect::kReads;
  if (!is_blank)
    gap = memory.written.FirstGap(
        only_reads || access.is_only_sure ? access.sure : Region());
  if (!gap || MayHaveUnseenWriters()) return std::nullopt;
  return Fault{
      .kind = FindingKind::kUninitialisedRead,
      .certainty = access.happens && only_reads ? Certainty::kCertain
                                                : Certainty::kPossible,
      .call = command.call,
      .stack = command.stack,
      .what = absl::StrFormat(
          "%s %s %d bytes from %s, which nothing has written",
          Subject(command, access), only_reads ? Verb(access) : "reads",
          is_blank ? access.span.bytes() : gap->row,
          Naming(access, gap->start)),
      .remedy = access.happens
                    ? ""
                    : "Write or fill the memory first, or pass a null buffer "
                      "if the kernel does not use it",
      .other = memory.made,
      .other_means = report::Origin::kMade,
      .variant = access.argument};
}

}  // namespace

void NoteWrites(const Command& command) {
  if (command.copies) return;
  for (const Access& access : command.accesses) {
    if (access.view != nullptr && access.effect != Effect::kReads &&
        !access.reads_first) {
      access.view->memory->written.Add(access.span);
    }
  }
}

void CheckReads(const Command& command, Faults& faults) {
  if (!Wants(FindingKind::kUninitialisedRead)) return;
  if (command.copies) {
    const Access& from = command.accesses[0];
    const Access& to = command.accesses[1];
    return to.view->memory->written.AddCopy(from.view->memory->written,
                                            from.span, to.span);
  }
  for (const Access& access : command.accesses) {
    if (access.view == nullptr) continue;
    if (auto fault = FaultIn(command, access)) {
      faults.push_back(std::move(*fault));
    }
    // Most drivers keep what the host writes through any mapping, and a kernel
    // that is not understood may cast const away.
    if (command.maps || !access.happens ||
        (access.reads_first && access.effect != Effect::kReads))
      access.view->memory->written.Add(access.span);
  }
}

}  // namespace clguard::checks
