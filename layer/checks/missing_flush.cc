#include "layer/checks/missing_flush.h"

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "layer/checks/side_table.h"
#include "layer/platform/exit/other_threads.h"
#include "layer/shutdown/gate.h"
#include "layer/timeline/callbacks.h"

namespace clguard::checks {
namespace {

// For another thread or a callback to make the flush.
constexpr std::chrono::milliseconds kGrace(250);

struct Flushes {
  std::map<Point::LaneId, std::uint64_t> counts;
  std::set<platform::ThreadId> drivers_threads;
  std::map<StackId, Certainty> named;  // The waits that need no more grace.
};

bool IsUnflushed(Point point) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  return point.number() > timeline::LaneOf(point).flushed() &&
         point.number() > The<Flushes>().counts[point.lane()] &&
         timeline::ProgressOf(point) == timeline::Progress::kPending;
}

// Or no point.
Point FirstUnflushed(const Clock& clock) {
  if (clock.stretches().empty()) return {};
  const Guard guard(locks::checks);
  for (const Clock::Stretch& stretch : clock.stretches()) {
    if (IsUnflushed(stretch.last)) return stretch.last;
  }
  return {};
}

bool ProgramHasOtherThreads() {
  std::vector<platform::ThreadId> threads = platform::OtherThreads();
  {
    const Guard guard(locks::checks);
    const auto& known = The<Flushes>().drivers_threads;
    std::erase_if(threads, [&](auto thread) { return known.contains(thread); });
  }
  return std::ranges::any_of(threads, platform::MayRunProgram);
}

bool OthersCouldFlush() {
  return shutdown::IsInsideCall() || ProgramHasOtherThreads() ||
         std::ranges::any_of(
             timeline::AllCallbacks(), [](const auto& callback) {
               return callback->trigger ==
                      timeline::PendingCallback::Trigger::kEvent;
             });
}

std::optional<Certainty> EarlierVerdict(StackId wait) {
  const Guard guard(locks::checks);
  const auto& named = The<Flushes>().named;
  const auto found = named.find(wait);
  return found != named.end() ? std::optional(found->second) : std::nullopt;
}

void BlameAndFlush(Call& call, Point unflushed, const char* what,
                   Certainty certainty, StackId enqueued) {
  const timeline::Queue& queue = *timeline::QueueOf(unflushed);
  const objects::Hold open = queue.HoldOpen();
  const bool flushes = open && objects::MayAct() && !queue.FlushWouldBlock();
  {
    const Guard guard(locks::checks);
    The<Flushes>().named[call.stack()] = certainty;
  }
  Faults faults = {
      {.kind = FindingKind::kMissingFlush,
       .certainty = certainty,
       .call = call.name,
       .stack = call.stack(),
       .what = absl::StrFormat("%s a command on queue %p, which nobody has "
                               "flushed, so some drivers "
                               "never start it",
                               what, queue.handle()),
       .remedy =
           certainty == Certainty::kCertain
               ? ""
               : "Call clFlush on that queue first, unless another thread "
                 "or a callback is sure to",
       .other = enqueued,
       .action = flushes ? "flushed it" : "forwarded the call"}};
  Report(faults);
  NoteFlushing(queue);
  if (flushes) core.clFlush(queue.handle());
}

// Where that command was enqueued, if the call names its event.
StackId SiteOf(const Call& call, Point point) {
  const Guard guard(locks::checks);
  for (cl_event event : call.waits) {
    const auto node = Recall<Node>(event);
    if (node && node->mark.point == point) return node->author.stack;
  }
  return report::kNoStack;
}

}  // namespace

void NoteFlushing(const timeline::Queue& queue) {
  const Guard guard(locks::checks);
  The<Flushes>().counts[queue.Tail().lane()] = queue.submitted();
}

void CheckFlushes(Call& call, const Clock& clock) {
  if (!Wants(FindingKind::kMissingFlush)) return;
  const Point first = FirstUnflushed(clock);
  if (!first) return;
  std::optional<Certainty> certainty = EarlierVerdict(call.stack());
  if (!certainty) {
    certainty = OthersCouldFlush() ? Certainty::kPossible : Certainty::kCertain;
    if (certainty == Certainty::kPossible) {
      // This must not bring two threads into a driver that allows only one.
      const bool takes_turns = timeline::QueueOf(first)->driver().synchronous;
      platform::WaitUntil(platform::Clock::now() + kGrace, [&] {
        return !FirstUnflushed(clock) &&
               !(takes_turns && shutdown::OthersInside());
      });
    }
  }
  while (const Point point = FirstUnflushed(clock)) {
    BlameAndFlush(call, point, "it depends on", *certainty,
                  SiteOf(call, point));
  }
}

bool CheckPoll(Call& call, const Node& node, std::uint32_t polls) {
  // Fewer may be no loop, fewer still are none, and the most need no clock.
  constexpr std::uint32_t kManyPolls = 10;
  constexpr std::uint32_t kFewestPolls = 3;
  constexpr std::uint32_t kMostPolls = 100'000;
  if (!Wants(FindingKind::kMissingFlush)) return false;
  Point unflushed;
  Clock clock;
  {
    const Guard guard(locks::checks);
    if (node.is_held || !node.mark.point ||
        timeline::ProgressOf(node.mark.point) != timeline::Progress::kPending) {
      return false;
    }
    if (IsUnflushed(node.mark.point)) unflushed = node.mark.point;
    clock = node.clock;
  }
  if (!unflushed) unflushed = FirstUnflushed(clock);
  if (!unflushed) return false;
  const bool is_young = platform::Clock::now() < node.enqueued + kGrace;
  if (polls < kFewestPolls) return objects::MayAct() && (is_young || polls > 1);
  std::optional<Certainty> certainty;
  if (polls == kManyPolls) certainty = EarlierVerdict(call.stack());
  if (!certainty && is_young && polls != kMostPolls) return objects::MayAct();
  if (!certainty) {
    certainty = polls < kManyPolls || OthersCouldFlush() ? Certainty::kPossible
                                                         : Certainty::kCertain;
    if (certainty == Certainty::kPossible && is_young) return objects::MayAct();
  }
  BlameAndFlush(
      call, unflushed, "a loop of polls waits for", *certainty,
      unflushed == node.mark.point ? node.author.stack : report::kNoStack);
  return false;
}

void WatchNewThreads(Call& call) {
  // Each look reads a file for every thread.
  constexpr int kMostLooks = 8;
  static constinit std::atomic<int> looks = 0;
  if (!Wants(FindingKind::kMissingFlush) || looks >= kMostLooks) return;
  ++looks;
  if (ProgramHasOtherThreads()) return;
  call.Go();
  const std::vector<platform::ThreadId> threads = platform::OtherThreads();
  const Guard guard(locks::checks);
  for (const platform::ThreadId thread : threads) {
    if (thread != 0) The<Flushes>().drivers_threads.insert(thread);
  }
}

}  // namespace clguard::checks
