// Exact sets of bytes.

#ifndef CLGUARD_LAYER_CHECKS_REGIONS_H_
#define CLGUARD_LAYER_CHECKS_REGIONS_H_

#include <map>
#include <optional>

#include "layer/objects/host_region.h"

namespace clguard::checks {

using platform::Address;
// Here its addresses may also be offsets in a memory object.
using Region = objects::HostRegion;

// Calls `visit(from, to)` for each row until that returns true.
bool AnyRow(const Region& region, auto visit) {
  if (region.bytes() == 0) return false;
  for (std::size_t slice = 0; slice < region.slices; ++slice) {
    for (std::size_t row = 0; row < region.rows; ++row) {
      const Address from =
          region.start + slice * region.slice_pitch + row * region.row_pitch;
      if (visit(from, from + region.row)) return true;
    }
  }
  return false;
}

// The first byte that is in both.
std::optional<Address> FirstCommon(const Region& one, const Region& other);

// May miss where `outer` has several rows.
bool Covers(const Region& outer, const Region& inner);

// Only ever errs by having too much: past a few thousand stretches, or a few
// hundred rows at once, it fills the gaps between them.
class ByteSet {
 public:
  void Add(Address from, Address to);
  void Add(const Region& region);

  // The first stretch of the region that is missing.
  std::optional<Region> FirstGap(const Region& region) const;
  bool Meets(const Region& region) const;

  // Adds what `source` has of `from`, moved to `to`.
  void AddCopy(const ByteSet& source, const Region& from, const Region& to);

 private:
  std::map<Address, Address> starts_;  // By their ends.
};

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_REGIONS_H_
