#include "layer/objects/host_region.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "layer/objects/allowance.h"
#include "layer/platform/os/process.h"
#include "layer/settings.h"

namespace clguard::objects {
namespace {

constexpr std::size_t kSamples = 16;
constexpr std::size_t kSampleSize = 64;

constinit Allowance hashed_bytes(16 << 20);

std::optional<std::size_t> HashOf(const HostRegion& region, bool whole) {
  // It may be a device's memory, or have gone in a way that no hook sees.
  if (!platform::IsReadable(reinterpret_cast<const void*>(region.end() - 1))) {
    return std::nullopt;
  }
  std::size_t hash = 0;
  // From the region's byte number `at`, to the row's end at most.
  const auto add = [&](std::size_t at, std::size_t most) {
    const std::size_t row = at / region.row;
    const platform::Address from =
        region.start + row / region.rows * region.slice_pitch +
        row % region.rows * region.row_pitch + at % region.row;
    hash = hash * 31 + std::hash<std::string_view>()(
                           {reinterpret_cast<const char*>(from),
                            std::min(most, region.row - at % region.row)});
  };
  if (whole) {
    for (std::size_t at = 0; at < region.bytes(); at += region.row) {
      add(at, region.row);
    }
  } else {
    const std::size_t last = region.bytes() - std::min(region.row, kSampleSize);
    for (std::size_t i = 0; i < kSamples; ++i) {
      add(i == 0 ? last : last / (kSamples - 1) * (i - 1), kSampleSize);
    }
  }
  return hash;
}

}  // namespace

std::optional<Fingerprint> Fingerprint::Take(const HostRegion& region) {
  const std::uint64_t cost = std::uint64_t{std::max(region.row, kSampleSize)} *
                             region.rows * region.slices;
  const bool whole =
      cost <= 4096 || CurrentSettings().stacks ||
      (cost <= std::uint64_t{256} << 20 && hashed_bytes.Spend(cost));
  const auto hash = HashOf(region, whole);
  return hash ? std::optional(Fingerprint(*hash, whole)) : std::nullopt;
}

bool Fingerprint::DiffersFrom(const HostRegion& region) const {
  return HashOf(region, whole_).value_or(hash_) != hash_;
}

}  // namespace clguard::objects
