#include "layer/checks/regions.h"

#include <algorithm>
#include <vector>

namespace clguard::checks {
namespace {

constexpr std::size_t kMostStretches = 4096;
constexpr std::size_t kMostRows = 256;

std::size_t RowsOf(const Region& region) { return region.rows * region.slices; }

// The region's first byte at or after an address.
std::optional<Address> NextByte(const Region& region, Address from) {
  if (from >= region.end()) return std::nullopt;
  if (from <= region.start) return region.start;
  const auto index = [](Address offset, std::size_t pitch, std::size_t count) {
    return count > 1 ? std::min<std::size_t>(offset / pitch, count - 1) : 0;
  };
  const Address slice =
      region.start + region.slice_pitch * index(from - region.start,
                                                region.slice_pitch,
                                                region.slices);
  const std::size_t row = index(from - slice, region.row_pitch, region.rows);
  if (from < slice + row * region.row_pitch + region.row) return from;
  return row + 1 < region.rows ? slice + (row + 1) * region.row_pitch
                               : slice + region.slice_pitch;
}

}  // namespace

std::optional<Address> FirstCommon(const Region& one, const Region& other) {
  std::optional<Address> found;
  if (one.bytes() == 0 || other.bytes() == 0 || one.start >= other.end() ||
      other.start >= one.end()) {
    return found;
  }
  if (one.row_pitch == other.row_pitch && one.row_pitch != 0 &&
      one.slices == 1 && other.slices == 1) {
    // Columns side by side.
    const std::size_t pitch = one.row_pitch;
    const std::size_t shift =
        (other.start % pitch + pitch - one.start % pitch) % pitch;
    if (shift >= one.row && shift + other.row <= pitch) return found;
  }
  const bool has_fewer = RowsOf(one) <= RowsOf(other);
  AnyRow(has_fewer ? one : other, [&](Address from, Address to) {
    const auto next = NextByte(has_fewer ? other : one, from);
    if (next && *next < to) found = next;
    return found.has_value();
  });
  return found;
}

bool Covers(const Region& outer, const Region& inner) {
  if (outer.bytes() == 0) return false;
  return RowsOf(outer) == 1
             ? outer.start <= inner.start && inner.end() <= outer.end()
             : outer == inner;
}

void ByteSet::Add(Address from, Address to) {
  auto at = starts_.lower_bound(from);
  if (from >= to ||
      (at != starts_.end() && at->second <= from && to <= at->first)) {
    return;
  }
  for (; at != starts_.end() && at->second <= to; at = starts_.erase(at)) {
    from = std::min(from, at->second);
    to = std::max(to, at->first);
  }
  starts_.emplace_hint(at, to, from);
  if (starts_.size() > kMostStretches) {
    Add(starts_.begin()->second, starts_.rbegin()->first);
  }
}

void ByteSet::Add(const Region& region) {
  if (RowsOf(region) > kMostRows) return Add(region.start, region.end());
  if (RowsOf(region) > 1 && !FirstGap(region)) return;
  AnyRow(region, [&](Address from, Address to) {
    Add(from, to);
    return false;
  });
}

std::optional<Region> ByteSet::FirstGap(const Region& region) const {
  std::optional<Region> gap;
  const auto has_gap = [&](Address from, Address to) {
    auto next = starts_.upper_bound(from);
    if (next != starts_.end() && next->second <= from) from = (next++)->first;
    if (from >= to) return false;
    if (next != starts_.end()) to = std::min(to, next->second);
    gap = Region{from, to - from};
    return true;
  };
  return has_gap(region.start, region.end()) && AnyRow(region, has_gap)
             ? gap
             : std::nullopt;
}

bool ByteSet::Meets(const Region& region) const {
  return AnyRow(region, [&](Address from, Address to) {
    const auto next = starts_.upper_bound(from);
    return next != starts_.end() && next->second < to;
  });
}

void ByteSet::AddCopy(const ByteSet& source, const Region& from,
                      const Region& to) {
  if (RowsOf(from) != 1 || RowsOf(to) != 1 || from.row != to.row) {
    if (source.Meets(from)) Add(to);
    return;
  }
  // Apart, since the source may be this very set.
  std::vector<Region> parts;
  for (auto at = source.starts_.upper_bound(from.start);
       at != source.starts_.end() && at->second < from.end(); ++at) {
    const Address start = std::max(at->second, from.start);
    parts.push_back({start - from.start + to.start,
                     std::min(at->first, from.end()) - start});
  }
  for (const Region& part : parts) Add(part);
}

}  // namespace clguard::checks
