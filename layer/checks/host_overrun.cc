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
  std::optional<platform::HeapBlock> block;
  const objects::Record* const allocation =
      objects::AllocationAt(reinterpret_cast<const void*>(region.start));
  if (allocation != nullptr) {
    block = {reinterpret_cast<Address>(objects::HandleOf(*allocation)),
             static_cast<std::size_t>(objects::Bytes(*allocation))};
  } else {
    platform::WatchFreesOfNewModules();
    block = platform::BlockThatEndsIn(region.start, region.end());
  }
  if (!block || region.end() <= block->start + block->size) return;
  Faults faults = {
      {.kind = FindingKind::kHostOverrun,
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
