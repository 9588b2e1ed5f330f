#include "layer/checks/host_overrun.h"

#include "absl/strings/str_format.h"
#include "layer/objects/allocations.h"
#include "layer/objects/lifetime.h"
#include "layer/platform/hooks/block_sizes.h"
#include "layer/platform/hooks/program_frees.h"

namespace clguard::checks {

void CheckHostRange(Call& call, const Region& region, const char* role) {
  if (!Wants(FindingKind::kHostOverrun) || region.bytes() == 0 ||
      region.end() < region.start) {
    return;
  }
  std::optional<platform::SizedBlock> block;
  const objects::Record* const allocation =
      objects::AllocationAt(reinterpret_cast<const void*>(region.start));
  if (allocation != nullptr) {
    const auto size = static_cast<std::size_t>(objects::Bytes(*allocation));
    block = {{reinterpret_cast<Address>(objects::HandleOf(*allocation)), size},
             size};
  } else {
    platform::WatchFreesOfNewModules();
    block = platform::BlockThatEndsIn(region.start, region.end());
  }
  if (!block || region.end() <= block->start + block->size) return;
  // A block may have grown unheard, which no program could settle.
  const bool is_certain =
      region.end() > block->start + block->room || !platform::UnwatchedFreer();
  Faults faults = {
      {.kind = FindingKind::kHostOverrun,
       .certainty =
           is_certain ? Certainty::kCertain : Certainty::kPerhapsHandled,
       .call = call.name,
       .stack = call.stack(),
       .what = absl::StrFormat(
           "%s takes %d bytes from byte %d of %s %#x, which has only %d", role,
           region.end() - region.start, region.start - block->start,
           allocation != nullptr ? "allocation" : "heap block", block->start,
           block->size)}};
  Report(faults);
}

}  // namespace clguard::checks
