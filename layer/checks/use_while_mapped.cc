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
  const auto [first, last] =
      view.memory->mappings.by_pointer.equal_range(pointer);
  for (auto at = first; at != last; ++at) {
    const Mapping& each = *at->second;
    if (each.handle == view.handle &&
        (!found || strictness(each) > strictness(*found))) {
      found = at->second;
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
  for (const auto& [mapped, each] : view.memory->mappings.by_pointer) {
    if (each->handle != view.handle) continue;
    absl::StrAppendFormat(&fault.what, ", but %p is", mapped);
    fault.other = each->author.stack;
    break;
  }
  return fault;
}

void NoteMappings(const Command& command) {
  const auto& mapping = command.maps ? command.maps : command.unmaps;
  const auto memory = mapping ? mapping->memory.lock() : nullptr;
  if (memory == nullptr) return;
  auto& all = memory->mappings.by_pointer;
  if (command.maps) return void(all.emplace(mapping->pointer, mapping));
  const auto [first, last] = all.equal_range(mapping->pointer);
  const auto found = std::find_if(
      first, last, [&](const auto& each) { return each.second == mapping; });
  if (found != last) all.erase(found);
}

// The unmap keeps the mapping from when the table does not.
void ApplyMappings(const Command& command, bool cancelled) {
  const auto& mapping = command.maps ? command.maps : command.unmaps;
  const auto memory = mapping ? mapping->memory.lock() : nullptr;
  if (memory == nullptr) return;
  const Region& span = mapping->access.span;
  auto& in_force = memory->mappings.in_force;
  if (command.unmaps) {
    mapping->is_over = true;
    std::ignore = in_force.Remove(span.start, span.end(), *mapping);
  } else if (!cancelled && !mapping->is_over) {
    in_force.Add(span.start, span.end(), *mapping);
  }
}

void CheckMappings(const Command& command, Faults& faults) {
  if (!Wants(FindingKind::kUseWhileMapped) || command.maps || command.unmaps) {
    return;
  }
  std::optional<Fault> worst;
  for (const Access& access : command.accesses) {
    if (access.view == nullptr) continue;
    const auto meet = [&](const Mapping& mapping) {
      const auto certainty = Conflict(access, mapping.access);
      if (!certainty || (worst && worst->certainty >= *certainty)) return false;
      const bool writable = mapping.access.effect != Effect::kReads;
      worst = Fault{
          .kind = FindingKind::kUseWhileMapped,
          .certainty = *certainty,
          .call = command.call,
          .stack = command.stack,
          .what = absl::StrFormat("%s, which is mapped for %s",
                                  Meeting(command, access, mapping.access),
                                  writable ? "writing" : "reading"),
          .remedy = writable || *certainty == Certainty::kCertain
                        ? ""
                        : "Unmap it first, or declare the argument const if "
                          "the kernel only reads it",
          .other = mapping.author.stack};
      return certainty == Certainty::kCertain;
    };
    access.view->memory->mappings.in_force.AnyOverlapping(
        access.span.start, access.span.end(), meet);
  }
  if (worst) faults.push_back(std::move(*worst));
}

}  // namespace clguard::checks
