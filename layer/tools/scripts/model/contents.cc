#include "layer/tools/scripts/model/contents.h"

#include <algorithm>

namespace clguard::scripts {
namespace {

constexpr std::uint64_t kWord = sizeof(std::uint32_t);
constexpr std::uint64_t kMostRows = 16;
constexpr std::size_t kMostRuns = 64;

// Rows with no gap between them are one.
Region Joined(const Region& region) {
  return region.pitch == region.row_bytes
             ? Region{region.offset, region.bytes()}
             : region;
}

bool IsFollowed(const Region& region) {
  return region.offset % kWord == 0 &&
         (region.rows == 1 || (region.rows <= kMostRows &&
                               (region.row_bytes | region.pitch) % kWord == 0));
}

// Adds the whole words of `runs` from `begin` to `end`, moved to start at `to`.
void AddPart(const std::vector<Run>& runs, std::uint64_t begin,
             std::uint64_t end, std::uint64_t to, std::vector<Run>& out) {
  for (const Run& run : runs) {
    const std::uint64_t first =
        (std::max(run.offset, begin) + kWord - 1) / kWord * kWord;
    const std::uint64_t last =
        std::min(run.offset + run.bytes, end) / kWord * kWord;
    if (first < last)
      out.push_back({first - begin + to, last - first, run.value});
  }
}

std::vector<Run> Outside(const std::vector<Run>& runs, std::uint64_t begin,
                         std::uint64_t end) {
  std::vector<Run> rest;
  AddPart(runs, 0, begin, 0, rest);
  AddPart(runs, end, UINT64_MAX, end, rest);
  return rest;
}

}  // namespace

std::vector<Run> Contents::Read(Region region) const {
  region = Joined(region);
  std::vector<Run> known;
  for (std::uint64_t row = 0; IsFollowed(region) && row < region.rows; ++row) {
    const std::uint64_t begin = region.offset + row * region.pitch;
    AddPart(runs_, begin, begin + region.row_bytes, row * region.row_bytes,
            known);
  }
  return known;
}

void Contents::Write(Region region, const std::vector<Run>& known) {
  region = Joined(region);
  if (!IsFollowed(region)) {
    runs_ = Outside(runs_, region.offset, region.end());
    return;
  }
  for (std::uint64_t row = 0; row < region.rows; ++row) {
    const std::uint64_t begin = region.offset + row * region.pitch;
    runs_ = Outside(runs_, begin, begin + region.row_bytes);
    AddPart(known, row * region.row_bytes, (row + 1) * region.row_bytes, begin,
            runs_);
  }
  if (runs_.size() > kMostRuns)
    runs_.erase(runs_.begin(), runs_.end() - kMostRuns);
}

}  // namespace clguard::scripts
