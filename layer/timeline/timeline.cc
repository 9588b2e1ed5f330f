#include "layer/timeline/timeline.h"

#include <algorithm>
#include <map>
#include <set>

#include "layer/platform/os/lock.h"
#include "layer/report/log.h"

namespace clguard::timeline {
namespace {

using platform::Guard;
using Number = std::uint64_t;
using Uses = std::vector<std::shared_ptr<Use>>;
namespace locks = platform::locks;

// A program may learn of its commands in ways that the layer cannot follow.
// Past these, a lane forgets its oldest, which then only may have ended.
constexpr std::size_t kMostEntries = 65536;
constexpr std::size_t kMostSpans = 4096;

constinit std::atomic<Point::LaneId> last_lane = kHostLane;
constinit std::atomic<int> threads_telling = 0;
constinit thread_local bool is_telling = false;

}  // namespace

// A point that is not plain.
struct Entry : Links {
  Number seen = 0;
  std::size_t blockers = 0;  // Edges to points that are held back.
};

// All of it is guarded by locks::timeline.
struct Lane::Sparse {
  std::map<Number, Entry> entries;
  std::map<Number, Number> ended_early;  // Spans, from last to first.
  Number ended_early_count = 0;
  // Points with blockers. On a lane in order, the first holds back the rest.
  std::set<Number> held;
  std::set<std::pair<Number, Point>>
      waiters;  // The edges that block, reversed.
  std::set<Number> barriers;
  Number first_broken = 0;  // Of the latest span.
  Number oldest_broken = 0;
  Number forgotten = 0;
  bool has_certain = false;
};

// One look at the lanes, or one change. It gathers what has to happen outside
// the lock, and does that at its end.
class Graph {
 public:
  template <class Action>
  static void Run(Action action) {
    Graph graph;
    report::IgnoringOom([&] {
      const Guard guard(locks::timeline);
      action(graph);
      graph.Settle();
    });
  }

  ~Graph() {
    if (!listeners_.empty()) {
      const bool outer = std::exchange(is_telling, true);
      for (const auto& use : listeners_) use->OnMayHaveEnded();
      is_telling = outer;
      --threads_telling;
    }
    for (const auto& [use, may_fail] : let_go_) use->OnLetGo(may_fail);
  }

  static void AwaitListeners() {
    if (threads_telling == 0 || is_telling) [[likely]] {
      return;
    }
    // Not for ever: one may be reporting to a handler of the program's.
    platform::WaitUntil(platform::Clock::now() + std::chrono::seconds(1),
                        [] { return threads_telling == 0; });
  }

  static void Register(Lane& lane, Point::LaneId id) {
    if (id == Point::kMostLanes) throw std::bad_alloc();
    auto& piece = internal::lanes[id / 1024];
    if (piece == nullptr) piece = new internal::Piece();
    lane.sparse_ = new Lane::Sparse;
    lane.id_ = id;
    (*piece)[id % 1024] = &lane;
  }

  static Lane& Host() {
    static constinit Lane* host = nullptr;
    if (host == nullptr) host = new Lane();
    return *host;
  }

  Point Add(Lane& lane, Number seen, Links& links, bool is_gate = false) {
    Lane::Sparse& sparse = Touch(lane);
    const Number number = ++lane.submitted_;
    const Point point = lane.At(number);
    Entry& entry =
        sparse.entries.try_emplace(sparse.entries.end(), number)->second;
    static_cast<Links&>(entry) = std::move(links);
    entry.seen = seen;
    for (const auto& use : entry.uses) use->point_.Set(point);
    if (!entry.uses.empty() && lane.id_ != kHostLane && !sparse.has_certain) {
      CertainLanes().push_back(&lane);
      internal::any_certain = sparse.has_certain = true;
    }

    const auto is_idle = [&](Point other) {
      entry.may_fail |= IsBroken(LaneOf(other), other.number());
      return IsEnded(LaneOf(other), other.number()) ||
             (other.lane() == lane.id_ && lane.in_order());
    };
    entry.after.erase(
        std::remove_if(entry.after.begin(), entry.after.end(), is_idle),
        entry.after.end());
    if (!lane.in_order()) {
      const Number barrier = BarrierBefore(lane, number - 1);
      if (IsHeld(lane, barrier) && barrier <= seen) {
        entry.after.push_back(lane.At(barrier));
      }
      if (entry.is_barrier) sparse.barriers.insert(number);
    }
    if (!entry.after.empty()) lane.last_with_edge_.Raise(number);
    entry.blockers = is_gate;
    for (const Point other : entry.after) Block(point, entry, other);
    if (entry.blockers == 0) BlockByEarlier(lane, number, entry);
    if (entry.blockers != 0) {
      sparse.held.insert(sparse.held.end(), number);
      lane.first_held_ = *sparse.held.begin();
    }
    if (entry.may_fail) Break(lane, number, number);
    if (entry.is_placeholder && !IsHeld(lane, number))
      End(lane, number, number);
    if (sparse.entries.size() > kMostEntries) ForgetOldest(lane);
    return point;
  }

  void Succeed(Lane& lane, Number number) {
    if (IsEnded(lane, number)) return;
    Lane::Sparse& sparse = Touch(lane);
    const Entry* const entry = Find(lane, number);
    const Number seen = entry != nullptr             ? entry->seen
                        : number <= sparse.forgotten ? 0
                                                     : number - 1;
    const Number floor = !lane.Broken() || number < sparse.first_broken
                             ? 0
                             : std::min(lane.last_broken(), seen);
    if (floor != 0) all_may_have_ended_ = true;
    if (lane.in_order() || (entry != nullptr && entry->follows_all)) {
      End(lane, floor + 1, seen, Follow::kYes);
    } else if (const Number barrier = BarrierBefore(lane, seen);
               barrier > floor) {
      succeeded_.push_back(lane.At(barrier));
    }
    if (number <= sparse.forgotten) all_may_have_ended_ = true;
    End(lane, number, number, Follow::kYes);
  }

  void Fail(Lane& lane, Number number) {
    if (IsEnded(lane, number)) return;
    all_may_have_ended_ = true;
    if (lane.id_ == kHostLane || IsBroken(lane, number)) {
      Break(lane, number, number);
    } else {
      // Only edges to held points are kept in reverse.
      for (Point::LaneId id = kHostLane + 1; id <= last_lane; ++id) {
        Lane& other = LaneOf({id, 0});
        if (other.Busy() && (&other == &lane || other.WaitsForOthers())) {
          Break(other, other.ended() + 1, other.submitted());
        }
      }
    }
    Spread();
    End(lane, number, number);
  }

  enum class Follow : bool { kNo, kYes };
  void End(Lane& lane, Number first, Number last, Follow follow = Follow::kNo) {
    first = std::max(first, lane.ended() + 1);
    if (first > last) return;
    Lane::Sparse& sparse = Touch(lane);
    for (auto at = sparse.entries.lower_bound(first);
         at != sparse.entries.end() && at->first <= last;) {
      const auto& [number, entry] =
          *ended_.insert(sparse.entries.extract(at++));
      LoseCertainty(entry);
      for (const Point other : entry.after) {
        if (entry.blockers != 0) {
          LaneOf(other).sparse_->waiters.erase(
              {other.number(), lane.At(number)});
        }
        if (follow == Follow::kNo || entry.is_placeholder) continue;
        if (IsBroken(lane, number)) {
          all_may_have_ended_ = true;
        } else {
          succeeded_.push_back(other);
        }
      }
      sparse.barriers.erase(number);
      if (entry.blockers != 0) unblocked_.push_back(lane.At(number));
    }
    MarkEnded(lane, first, last);
  }

  void MayHaveEnded(Lane& lane, Number last) {
    auto& entries = lane.sparse_->entries;
    for (auto at = entries.upper_bound(lane.may_have_ended_());
         at != entries.end() && at->first <= last; ++at) {
      LoseCertainty(at->second);
    }
    lane.may_have_ended_.Raise(last);
  }

  void AllMayHaveEnded() {
    for (Lane* lane : CertainLanes()) {
      MayHaveEnded(*lane, lane->submitted());
      lane->sparse_->has_certain = false;
    }
    CertainLanes().clear();
    internal::any_certain = false;
  }

  static Progress ProgressOf(const Lane& lane, Number number) {
    if (!lane.is_plain_) {
      const Guard guard(locks::timeline);
      if (IsEnded(lane, number)) return Progress::kEnded;
      if (IsHeld(lane, number)) return Progress::kHeldBack;
    }
    return number <= lane.ended()             ? Progress::kEnded
           : number <= lane.may_have_ended_() ? Progress::kMayHaveEnded
                                              : Progress::kPending;
  }

  static bool TryEndPlain(Lane& lane, Number number, Evidence evidence) {
    if (!lane.is_plain_ ||
        (evidence != Evidence::kFinished &&
         (evidence != Evidence::kSucceeded || !lane.in_order()))) {
      return false;
    }
    lane.ended_.Raise(number);
    return true;
  }

  static bool HasRunnable(const Lane& lane) {
    const Guard guard(locks::timeline);
    const Lane::Sparse& sparse = *lane.sparse_;
    return lane.in_order()
               ? lane.Busy() && lane.ended() + 1 < lane.first_held()
               : lane.ended() + sparse.ended_early_count + sparse.held.size() <
                     lane.submitted();
  }

  static bool MayFail(const Lane& lane, Number number) {
    const Guard guard(locks::timeline);
    return IsBroken(lane, number);
  }

  static bool IsBehindHeldBarrier(const Lane& lane) {
    const Guard guard(locks::timeline);
    return IsHeld(lane, BarrierBefore(lane, Point::kLastNumber));
  }

  static Uses GatesBefore(Point point) {
    Uses gates;
    std::set<Point> visited;
    std::map<Point::LaneId, Number> swept;
    const Guard guard(locks::timeline);
    for (std::vector<Point> due = {point}; !due.empty();) {
      const Point each = due.back();
      due.pop_back();
      const Lane& lane = LaneOf(each);
      const Entry* const entry = Find(lane, each.number());
      if (!visited.insert(each).second) continue;
      if (lane.in_order() || each.number() == Point::kLastNumber ||
          (entry != nullptr && entry->follows_all)) {
        const std::set<Number>& held = lane.sparse_->held;
        Number& last = swept[each.lane()];
        for (auto at = held.upper_bound(last);
             at != held.end() && *at < each.number(); last = *at++) {
          due.push_back(lane.At(*at));
        }
      }
      if (entry == nullptr || entry->blockers == 0) continue;
      due.insert(due.end(), entry->after.begin(), entry->after.end());
      if (each.lane() == kHostLane && !entry->is_placeholder) {
        gates.push_back(entry->uses.front());
      }
    }
    return gates;
  }

  static Uses AwaitedGates() {
    Uses gates;
    const Guard guard(locks::timeline);
    const Lane::Sparse& host = *Host().sparse_;
    for (const auto& [number, waiter] : host.waiters) {
      const Entry* const waiting = Find(LaneOf(waiter), waiter.number());
      const auto& gate = host.entries.at(number).uses.front();
      if (!waiting->may_fail && (gates.empty() || gates.back() != gate)) {
        gates.push_back(gate);
      }
    }
    return gates;
  }

  static bool WaitsFor(const Lane& lane, Point point) {
    const Guard guard(locks::timeline);
    const auto& waiters = LaneOf(point).sparse_->waiters;
    const auto first = waiters.lower_bound({point.number(), lane.At(0)});
    return first != waiters.end() && first->first == point.number() &&
           first->second.lane() == lane.id_;
  }

 private:
  static std::vector<Lane*>& CertainLanes() {
    static constinit std::vector<Lane*>* lanes = nullptr;
    if (lanes == nullptr) lanes = new std::vector<Lane*>;
    return *lanes;
  }

  static Entry* Find(const Lane& lane, Number number) {
    const auto found = lane.sparse_->entries.find(number);
    return found != lane.sparse_->entries.end() ? &found->second : nullptr;
  }

  static bool IsEnded(const Lane& lane, Number number) {
    const auto span = lane.sparse_->ended_early.lower_bound(number);
    return number <= lane.ended() ||
           (span != lane.sparse_->ended_early.end() && span->second <= number);
  }

  static bool IsHeld(const Lane& lane, Number number) {
    return number >= lane.first_held() &&
           (lane.in_order() || number == Point::kLastNumber ||
            lane.sparse_->held.contains(number));
  }

  static bool IsBroken(const Lane& lane, Number number) {
    const Lane::Sparse& sparse = *lane.sparse_;
    return number <= lane.last_broken() &&
           number >= (number <= lane.ended() ? sparse.oldest_broken
                                             : sparse.first_broken);
  }

  static Number BarrierBefore(const Lane& lane, Number last) {
    const std::set<Number>& barriers = lane.sparse_->barriers;
    const auto next = barriers.upper_bound(last);
    return next != barriers.begin() ? *std::prev(next) : 0;
  }

  // From here on, observers of the lane take the lock.
  Lane::Sparse& Touch(Lane& lane) {
    if (lane.is_plain_) lane.is_plain_ = false;
    if (touched_.empty() || touched_.back() != &lane) touched_.push_back(&lane);
    return *lane.sparse_;
  }

  void LoseCertainty(const Entry& entry) {
    for (const auto& use : entry.uses) {
      if (!use->certain_.exchange(false) || !use->listens_) continue;
      listeners_.push_back(use);
      if (listeners_.size() == 1) ++threads_telling;
    }
  }

  void MarkEnded(Lane& lane, Number first, Number last) {
    Lane::Sparse& sparse = *lane.sparse_;
    auto& spans = sparse.ended_early;
    const auto erase = [&](auto span) {
      sparse.ended_early_count -= span->first - span->second + 1;
      return spans.erase(span);
    };
    for (auto at = spans.lower_bound(first - 1);
         at != spans.end() && at->second <= last + 1; at = erase(at)) {
      first = std::min(first, at->second);
      last = std::max(last, at->first);
    }
    if (first <= lane.ended() + 1) return lane.ended_.Raise(last);
    spans.emplace(last, first);
    sparse.ended_early_count += last - first + 1;
    if (spans.size() <= kMostSpans) return;
    sparse.forgotten = std::max(sparse.forgotten, spans.begin()->first);
    MayHaveEnded(lane, sparse.forgotten);
    erase(spans.begin());
  }

  void ForgetOldest(Lane& lane) {
    Lane::Sparse& sparse = *lane.sparse_;
    auto oldest = sparse.entries.upper_bound(sparse.forgotten);
    if (oldest == sparse.entries.end() || lane.id_ == kHostLane) return;
    if (IsHeld(lane, oldest->first) && lane.in_order()) return;
    MayHaveEnded(lane, sparse.forgotten = oldest->first);
    if (IsHeld(lane, oldest->first)) return;
    sparse.barriers.erase(oldest->first);
    ended_.insert(sparse.entries.extract(oldest));
  }

  void Block(Point point, Entry& entry, Point other) {
    Lane& lane = LaneOf(other);
    if (!IsHeld(lane, other.number())) return;
    entry.blockers +=
        lane.sparse_->waiters.emplace(other.number(), point).second;
    entry.may_fail |= IsBroken(lane, other.number());
  }

  // One edge at a time will do for a point that follows all earlier ones, or
  // all earlier barriers.
  void BlockByEarlier(Lane& lane, Number number, Entry& entry) {
    const auto next = lane.sparse_->held.lower_bound(number);
    if (lane.in_order() || next == lane.sparse_->held.begin()) return;
    const Number earlier =
        entry.follows_all ? *std::prev(next) : BarrierBefore(lane, entry.seen);
    if (!IsHeld(lane, earlier)) return;
    entry.after.push_back(lane.At(earlier));
    Block(lane.At(number), entry, entry.after.back());
  }

  // A lane keeps one span of points that may fail, and whatever is blocked by a
  // point in it may fail too.
  void Break(Lane& lane, Number first, Number last) {
    Lane::Sparse& sparse = Touch(lane);
    const auto spread = [&](Number from, Number to) {
      for (auto at = sparse.waiters.lower_bound({from, {}});
           at != sparse.waiters.end() && at->first <= to; ++at) {
        broken_.push_back(at->second);
      }
    };
    if (lane.id_ == kHostLane) return spread(first, last);
    if (lane.in_order() || sparse.barriers.contains(first)) {
      last = lane.submitted();
    }
    if (lane.Broken()) {
      spread(first, sparse.first_broken - 1);
      spread(lane.last_broken() + 1, last);
      first = std::min(first, sparse.first_broken);
    } else {
      spread(first, last);
    }
    sparse.first_broken = first;
    if (sparse.oldest_broken == 0 || first < sparse.oldest_broken)
      sparse.oldest_broken = first;
    lane.last_broken_.Raise(last);
  }

  void Spread() {
    while (!broken_.empty()) {
      const Point point = broken_.back();
      broken_.pop_back();
      Find(LaneOf(point), point.number())->may_fail = true;
      Break(LaneOf(point), point.number(), point.number());
    }
  }

  // The point has no blockers any more, or has ended.
  void Unblock(Lane& lane, Number number) {
    Lane::Sparse& sparse = Touch(lane);
    const Number was_first = lane.first_held();
    if (sparse.held.erase(number) == 0) return;
    lane.first_held_ = sparse.held.empty() ? Lane::kNone : *sparse.held.begin();
    if (lane.in_order() && number != was_first) return;
    const Number last = lane.in_order() ? lane.first_held() - 1 : number;
    for (auto at = sparse.waiters.lower_bound({number, {}});
         at != sparse.waiters.end() && at->first <= last;
         at = sparse.waiters.erase(at)) {
      Lane& other = LaneOf(at->second);
      Entry& waiter = *Find(other, at->second.number());
      if (--waiter.blockers == 0) {
        BlockByEarlier(other, at->second.number(), waiter);
      }
      if (waiter.blockers == 0) unblocked_.push_back(at->second);
    }
    for (auto at = sparse.entries.lower_bound(number);
         at != sparse.entries.end() && at->first <= last;) {
      const auto& [each, entry] = *at++;
      for (const auto& use : entry.uses) {
        let_go_.emplace_back(use, IsBroken(lane, each));
      }
      if (entry.is_placeholder) End(lane, each, each);
    }
  }

  // Follows a change to its end.
  void Settle() {
    Spread();
    while (!succeeded_.empty() || !unblocked_.empty()) {
      auto& due = !succeeded_.empty() ? succeeded_ : unblocked_;
      const Point point = due.back();
      due.pop_back();
      &due == &succeeded_ ? Succeed(LaneOf(point), point.number())
                          : Unblock(LaneOf(point), point.number());
    }
    if (all_may_have_ended_) {
      doubts.Add(1);
      AllMayHaveEnded();
    }
    for (Lane* lane : touched_) {
      const Lane::Sparse& sparse = *lane->sparse_;
      lane->is_plain_ = sparse.entries.empty() && sparse.ended_early.empty() &&
                        !lane->Broken() && sparse.forgotten <= lane->ended();
    }
  }

  absl::InlinedVector<Lane*, 4> touched_;
  absl::InlinedVector<Point, 4> succeeded_, unblocked_, broken_;
  bool all_may_have_ended_ = false;
  Uses listeners_;
  std::vector<std::pair<std::shared_ptr<Use>, bool>> let_go_;
  std::multimap<Number, Entry> ended_;
};

Lane::Lane() { Graph::Register(*this, kHostLane); }

Lane::Lane(bool in_order) { in_order_.Set(in_order); }

void AddLane(Lane& lane) {
  const Guard guard(locks::timeline);
  Graph::Register(lane, last_lane + 1);
  ++last_lane;
}

bool Lane::HasRunnable() const { return Graph::HasRunnable(*this); }

bool Lane::HoldsBackNext(bool follows_all) const {
  return HeldBack() &&
         (in_order() || follows_all || Graph::IsBehindHeldBarrier(*this));
}

Point::LaneId LastLane() { return last_lane; }

Point Submit(Lane& lane, std::uint64_t seen, Links& links) {
  Point point;
  Graph::Run([&](Graph& graph) { point = graph.Add(lane, seen, links); });
  return point ? point : lane.Tail();
}

Point SubmitOutOfTurn(Lane& lane, std::uint64_t seen) {
  Links none;
  return Submit(lane, seen, none);
}

Point SubmitGate(std::shared_ptr<Use> use) {
  Links links;
  links.uses.push_back(std::move(use));
  Point point;
  Graph::Run(
      [&](Graph& graph) { point = graph.Add(Graph::Host(), 0, links, true); });
  return point;
}

Point SubmitWait(Links& links) {
  links.is_placeholder = true;
  Point point;
  Graph::Run([&](Graph& graph) { point = graph.Add(Graph::Host(), 0, links); });
  return point;
}

void Withdraw(Point point) {
  if (!point) return;
  Graph::Run([&](Graph& graph) {
    graph.End(LaneOf(point), point.number(), point.number());
  });
}

void Observe(Point point, Evidence evidence) {
  if (!point) return;
  Lane& lane = LaneOf(point);
  const Number number = point.number();
  if (!Graph::TryEndPlain(lane, number, evidence)) {
    Graph::Run([&](Graph& graph) {
      switch (evidence) {
        case Evidence::kSucceeded:
          return graph.Succeed(lane, number);
        case Evidence::kFinished:
          return graph.End(lane, 1, number, Graph::Follow::kYes);
        case Evidence::kFailed:
          return graph.Fail(lane, number);
        case Evidence::kMayHaveEnded:
          return graph.MayHaveEnded(lane, number);
      }
    });
  }
  Graph::AwaitListeners();
}

void AllMayHaveEnded() {
  doubts.Add(1);
  if (AnyCertainUse())
    Graph::Run([](Graph& graph) { graph.AllMayHaveEnded(); });
  Graph::AwaitListeners();
}

Progress ProgressOf(Point point) {
  return HasEndedUpTo(point) ? Progress::kEnded
                             : Graph::ProgressOf(LaneOf(point), point.number());
}

bool MayFail(Point point) {
  return point && point.number() <= LaneOf(point).last_broken() &&
         Graph::MayFail(LaneOf(point), point.number());
}

Uses GatesBefore(Point point) {
  return IsHeldBack(point) ? Graph::GatesBefore(point) : Uses();
}

Uses AwaitedGates() { return Graph::AwaitedGates(); }

bool WaitsFor(const Lane& lane, Point point) {
  return Graph::WaitsFor(lane, point);
}

}  // namespace clguard::timeline
