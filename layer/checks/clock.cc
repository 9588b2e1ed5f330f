#include "layer/checks/clock.h"

#include <algorithm>

#include "layer/timeline/timeline.h"

namespace clguard::checks {

using objects::Point;

bool Clock::Follows(Point earlier, Point own) const {
  if (earlier.lane() == own.lane() && timeline::LaneOf(own).in_order()) {
    return true;
  }
  const auto all = stretches();
  const auto at = std::ranges::lower_bound(all, earlier, {}, &Stretch::last);
  return at != all.end() && at->first <= earlier;
}

void Clock::Builder::Add(const Clock& clock) {
  const auto more = clock.stretches();
  stretches_.insert(stretches_.end(), more.begin(), more.end());
  AddAllUpTo(clock.horizon_);
}

void Clock::Builder::AddAllUpTo(std::uint64_t serial) {
  horizon_ = std::max(horizon_, serial);
}

Clock Clock::Builder::Build(Point::LaneId without) {
  const std::size_t most = 32 + 2 * direct_;
  const auto is_past = [&](const Stretch& each) {
    return each.serial <= horizon_;
  };
  if (stretches_.size() > most) {
    stretches_.erase(
        std::remove_if(stretches_.begin(), stretches_.end(), is_past),
        stretches_.end());
  }
  std::ranges::sort(stretches_, {}, &Stretch::first);
  std::vector<Stretch> merged;
  merged.reserve(stretches_.size());
  for (const Stretch& each : stretches_) {
    if (each.last.lane() == without || timeline::HasEndedUpTo(each.last)) {
      continue;
    }
    if (merged.empty() || merged.back().last.lane() != each.first.lane() ||
        merged.back().last.number() + 1 < each.first.number()) {
      merged.push_back(each);
      continue;
    }
    merged.back().last = std::max(merged.back().last, each.last);
    merged.back().serial = std::max(merged.back().serial, each.serial);
  }
  if (merged.size() > most) {
    std::vector<std::uint64_t> serials;
    serials.reserve(merged.size());
    for (const Stretch& each : merged) serials.push_back(each.serial);
    const auto cut = serials.end() - static_cast<std::ptrdiff_t>(most * 3 / 4);
    std::ranges::nth_element(serials, cut);
    AddAllUpTo(*cut);
    std::erase_if(merged, is_past);
  }
  Clock clock;
  clock.horizon_ = horizon_;
  if (!merged.empty()) {
    clock.stretches_ =
        std::make_shared<const std::vector<Stretch>>(std::move(merged));
  }
  return clock;
}

}  // namespace clguard::checks
