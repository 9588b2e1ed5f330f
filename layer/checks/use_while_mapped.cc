#include "layer/checks/use_while_mapped.h"

#include <tuple>

#include "absl/strings/str_format.h"
#include "layer/checks/memory.h"

namespace clguard::checks {

std::shared_ptr<Mapping> FindMapping(const View& view, const void* pointer) {
  // Of two with one pointer, ending the stricter can only hide a fault.
  const auto strictness = [](const Mapping& mapping) {
    return std::tuple(mapping.access.effect, mapping.access.span.bytes());
  };
  std::shared_ptr<Mapping> found;
  for (const auto& each : view.memory->mappings) {
    if (each->handle == view.handle && each->pointer == pointer &&
        !each->has_unmap &&
        (!found || strictness(*each) > strictness(*found))) {
      found = each;
    }
  }
  return found;
}

Fault NotMapped(const Author& unmap, const View& view, const void* pointer) {
  Fault fault{
      .kind = FindingKind::kUseWhileMapped,
      .call = unmap.call,
      .stack = unmap.stack,
      .what = absl::StrFormat("pointer %p is not mapped from %s %p", pointer,
                              Info(view.type).name, view.handle),
      .remedy = "Unmap each pointer once, as its map returned it"};
  for (const auto& each : view.memory->mappings) {
    if (each->has_unmap || each->handle != view.handle) continue;
    absl::StrAppendFormat(&fault.what, ", but %p is", each->pointer);
    fault.other = each->author.stack;
    break;
  }
  return fault;
}

void NoteMappings(const Command& command) {
  if (command.maps) {
    command.accesses.front().view->memory->mappings.push_back(command.maps);
  }
  if (command.unmaps) command.unmaps->has_unmap = true;
}

void ApplyMappings(const Command& command, bool cancelled) {
  if (command.maps) command.maps->in_force = !cancelled;
  if (!command.unmaps) return;
  if (const auto memory = command.unmaps->memory.lock()) {
    std::erase(memory->mappings, command.unmaps);
  }
}

void CheckMappings(const Command& command, Faults& faults) {
  if (!Wants(FindingKind::kUseWhileMapped) || command.maps || command.unmaps) {
    return;
  }
  std::optional<Fault> worst;
  for (const Access& access : command.accesses) {
    if (access.view == nullptr) continue;
    for (const auto& mapping : access.view->memory->mappings) {
      const auto certainty =
          mapping->in_force ? Conflict(access, mapping->access) : std::nullopt;
      if (!certainty || (worst && worst->certainty >= *certainty)) continue;
      const bool writable = mapping->access.effect != Effect::kReads;
      worst = Fault{
          .kind = FindingKind::kUseWhileMapped,
          .certainty = *certainty,
          .call = command.call,
          .stack = command.stack,
          .what = absl::StrFormat(
              "%s %s %s, which is mapped for %s",
              command.kernel ? Naming(command, access.argument) : "it",
              Verb(access),
              Naming(access, FirstCommon(access.span, mapping->access.span)
                                 .value_or(access.span.start)),
              writable ? "writing" : "reading"),
          .remedy = writable || *certainty == Certainty::kCertain
                        ? ""
                        : "Unmap it first, or declare the argument const if "
                          "the kernel only reads it",
          .other = mapping->author.stack};
    }
  }
  if (worst) faults.push_back(std::move(*worst));
}

}  // namespace clguard::checks
