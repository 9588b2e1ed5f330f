#include "layer/checks/unordered_access.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "layer/checks/memory.h"
#include "layer/checks/side_table.h"
#include "layer/objects/lookup.h"
#include "layer/timeline/queue.h"

namespace clguard::checks {
namespace {

History& HistoryOf(const Access& access)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  return access.view == nullptr || access.view->memory->is_on_host
             ? The<History>()
             : access.view->memory->history;
}

// The program cannot know that it has ended.
bool IsUnfinished(Point point) {
  return timeline::ProgressOf(point) <= timeline::Progress::kPending;
}

Fault RaceFault(const Command& command, const Access& access,
                const History::Race& race) {
  const History::Entry& earlier = race.earlier;
  const bool same_queue = earlier.mark.point.lane() == command.point.lane();
  // A function that the layer does not wrap may have ordered them.
  const Certainty certainty = objects::MayBeMadeUnseen(Kind::kEvent)
                                  ? Certainty::kPossible
                                  : race.certainty;
  std::string remedy = absl::StrFormat(
      "Put the event of that %s in this call's wait list%s",
      earlier.author.call,
      same_queue ? ", or a barrier between them" : " and flush its queue");
  if (certainty != Certainty::kCertain) {
    remedy +=
        ". If kernels only read the memory, declare their arguments const; if "
        "they use separate parts, give them sub-buffers; if they share it on "
        "purpose, suppress this";
  }
  return {.kind = FindingKind::kUnorderedAccess,
          .certainty = certainty,
          .call = command.call,
          .stack = command.stack,
          .what = absl::StrFormat(
              "%s, which %s on %s %s, and nothing orders the two",
              Meeting(command, access, earlier),
              Naming(earlier.author, earlier.argument),
              same_queue ? "the same out-of-order queue" : "another queue",
              Verb(earlier)),
          .remedy = std::move(remedy),
          .other = earlier.author.stack,
          .variant = earlier.author.stack};
}

}  // namespace

std::optional<History::Race> History::Meet(const Access& access, Point own,
                                           const Ordering& ordering) {
  std::optional<Race> worst;
  const auto is_before = [&](const Entry& entry) {
    return entry.mark.serial <= ordering.settled ||
           ordering.clock.MayFollow(entry.mark, own);
  };
  if (entries_.empty()) return worst;
  // A loop's last turn has met all that this one would.
  if (Entry& last = entries_.back(); last == access && is_before(last) &&
                                     last.mark.point.lane() == own.lane()) {
    last.is_superseded = true;
    return worst;
  }
  absl::InlinedVector<Entry*, 4> redundant;
  const auto meet = [&](Entry& entry) {
    if (entry.mark.serial > ordering.newest) return false;
    const bool ordered = is_before(entry);
    const bool over = ordered ? timeline::HasEndedUpTo(entry.mark.point)
                              : !IsUnfinished(entry.mark.point);
    const auto certainty =
        ordered || over ? std::nullopt : Conflict(access, entry);
    if (certainty && (!worst || std::pair(*certainty, entry.mark.serial) >
                                    std::pair(worst->certainty,
                                              worst->earlier.mark.serial))) {
      worst = {entry, *certainty};
    }
    if (over || (access.effect != Effect::kReads &&
                 Covers(access.reach(), entry.reach()))) {
      redundant.push_back(&entry);
    }
    return false;
  };
  writes_.AnyOverlapping(access.span.start, access.span.end(), meet);
  if (access.effect != Effect::kReads) {
    reads_.AnyOverlapping(access.span.start, access.span.end(), meet);
  }
  for (Entry* entry : redundant) Remove(*entry);
  return worst;
}

void History::Add(Entry entry) {
  constexpr std::size_t kLeast = 16;
  constexpr std::size_t kMost = 4096;
  if (!entries_.empty() && entries_.back().is_superseded &&
      entries_.back() == entry) {
    entry.self = entries_.back().self;
    entries_.back() = std::move(entry);
    return;
  }
  if (entries_.size() >= sweep_at_) {
    for (auto at = entries_.begin(); at != entries_.end();) {
      Entry& each = *at++;
      if (entries_.size() > kMost / 2 + kMost / 4 ||
          timeline::HasEndedUpTo(each.mark.point)) {
        Remove(each);
      }
    }
    sweep_at_ = std::min(2 * entries_.size() + kLeast, kMost);
  }
  const auto added = entries_.insert(entries_.end(), std::move(entry));
  added->self = added;
  IndexOf(*added).Add(added->span.start, added->span.end(), *added);
}

void History::Remove(Entry& entry) {
  std::ignore =
      IndexOf(entry).Remove(entry.span.start, entry.span.end(), entry);
  entries_.erase(entry.self);
}

void CheckOrder(const Command& command, const Ordering& ordering,
                Faults& faults) {
  if (!Wants(FindingKind::kUnorderedAccess)) return;
  const Access* culprit = nullptr;
  std::optional<History::Race> worst;
  for (const Access& access : command.accesses) {
    auto race = HistoryOf(access).Meet(access, command.point, ordering);
    if (race && (!worst || race->certainty > worst->certainty)) {
      worst = std::move(race);
      culprit = &access;
    }
  }
  if (worst) faults.push_back(RaceFault(command, *culprit, *worst));
}

void RecordAccesses(const Command& command, std::uint64_t serial) {
  // What a semaphore holds back may follow commands that are still to come.
  if (!Wants(FindingKind::kUnorderedAccess) ||
      timeline::QueueOf(command.point)->WaitsForOutside()) {
    return;
  }
  for (const Access& access : command.accesses) {
    HistoryOf(access).Add(
        {access, command, access.argument, {command.point, serial}});
  }
}

}  // namespace clguard::checks
