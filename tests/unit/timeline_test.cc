// The timeline against a graph that is searched whole for each question, on
// random histories. The graph also runs the commands, so all evidence is true.

#include "layer/timeline/timeline.h"

#include <gtest/gtest.h>

#include <mutex>
#include <random>
#include <set>
#include <thread>

namespace clguard::timeline {
namespace {

Lane& NewLane(bool in_order) {
  auto* const lane = new Lane(in_order);
  AddLane(*lane);
  return *lane;
}

struct Node {
  enum class Truth : std::uint8_t { kWaiting, kSucceeded, kFailed };

  bool IsGate() const { return lane == nullptr; }
  bool IsOver() const { return truth != Truth::kWaiting; }

  Lane* lane = nullptr;
  Point point;
  std::vector<std::size_t> named;    // Its wait list.
  std::vector<std::size_t> ordered;  // What its lane puts just before it.
  bool is_barrier = false;
  Truth truth = Truth::kWaiting;
  bool shown = false;  // By the evidence so far, if nothing has failed.
  bool has_use = false;
  std::weak_ptr<Use> use;
};

struct TestUse : Use {};

class History {
 public:
  History(unsigned seed, bool with_failures)
      : random_(seed), with_failures_(with_failures) {
    for (std::size_t count = 1 + Pick(4); count != 0; --count) {
      lanes_.push_back(&NewLane(Pick(3) != 0));
    }
  }

  void Step() {
    const std::size_t choice = Pick(20);
    if (choice < 2 || nodes_.empty()) return AddGate();
    if (choice < 9) return AddCommand();
    if (choice < 14) return Run();
    if (choice < 19) return Learn(Pick(nodes_.size()));
    Finish(*lanes_[Pick(lanes_.size())]);
  }

  void Check() const {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = nodes_[i];
      const Progress progress = ProgressOf(node.point);
      const bool ended = progress == Progress::kEnded;
      ASSERT_TRUE(!ended || node.IsOver()) << "ended too soon: " << i;
      ASSERT_TRUE(!node.has_use || node.use.expired() == ended) << i;
      // Otherwise a wait for it might never end.
      ASSERT_TRUE(progress == Progress::kHeldBack || CanEnd(i)) << i;
      if (const auto use = node.use.lock(); use && node.shown) {
        ASSERT_FALSE(use->certain()) << "a false finding: " << i;
      }
      if (any_failed_) continue;
      ASSERT_EQ(ended, node.shown) << i;
      const std::set<Point> gates = UnsetGatesBefore(i);
      ASSERT_EQ(progress == Progress::kHeldBack, !gates.empty()) << i;
      std::set<Point> found;
      for (const auto& gate : GatesBefore(node.point)) {
        found.insert(gate->point());
      }
      ASSERT_EQ(found, gates) << i;
    }
  }

  // Nothing may be left once the program has waited for everything.
  void End() {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].IsGate() && !nodes_[i].IsOver()) SetGate(i, false);
    }
    for (const Lane* lane : lanes_) ASSERT_FALSE(lane->HeldBack());
    for (Lane* lane : lanes_) Observe(lane->Tail(), Evidence::kFinished);
    for (const Node& node : nodes_) {
      ASSERT_TRUE(HasEnded(node.point) && node.use.expired());
    }
  }

 private:
  std::size_t Pick(std::size_t count) { return random_() % count; }

  std::shared_ptr<Use> GiveUse(Node& node) {
    auto use = std::make_shared<TestUse>();
    node.use = use;
    node.has_use = true;
    return use;
  }

  void AddGate() {
    Node& node = nodes_.emplace_back();
    node.point = SubmitGate(GiveUse(node));
  }

  void AddCommand() {
    Node node;
    node.lane = lanes_[Pick(lanes_.size())];
    Links links;
    for (std::size_t count = Pick(2) * Pick(4); count != 0; --count) {
      const std::size_t other = Pick(nodes_.size());
      node.named.push_back(other);
      links.after.push_back(nodes_[other].point);
      // The layer keeps that on the user event's record.
      links.may_fail |=
          nodes_[other].IsGate() && nodes_[other].truth == Node::Truth::kFailed;
    }
    const bool in_order = node.lane->in_order();
    if (!in_order && Pick(4) == 0) {
      node.is_barrier = links.is_barrier = Pick(2) == 0;
      links.follows_all = node.named.empty();
    }
    for (std::size_t i = nodes_.size(); i-- > 0;) {
      if (nodes_[i].lane != node.lane) continue;
      if (in_order || links.follows_all || nodes_[i].is_barrier) {
        node.ordered.push_back(i);
      }
      if (in_order) break;
    }
    if (Pick(2) == 0) links.uses.push_back(GiveUse(node));
    const bool is_plain = node.named.empty() && !node.has_use &&
                          !links.follows_all && !links.is_barrier;
    const std::uint64_t seen = node.lane->submitted();
    node.point =
        is_plain ? Submit(*node.lane, seen) : Submit(*node.lane, seen, links);
    nodes_.push_back(std::move(node));
  }

  bool Any(const std::vector<std::size_t>& list, Node::Truth truth) const {
    return std::ranges::any_of(
        list, [&](std::size_t i) { return nodes_[i].truth == truth; });
  }

  // A command fails as soon as what it names has. One that only its lane puts
  // after a failed one may fail or run, as drivers differ.
  void Run() {
    using enum Node::Truth;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      Node& node = nodes_[i];
      if (node.IsGate() || node.IsOver() || Pick(3) == 0) continue;
      if (Any(node.named, kFailed)) {
        node.truth = kFailed;
      } else if (!Any(node.named, kWaiting) && !Any(node.ordered, kWaiting)) {
        node.truth = kSucceeded;
        if (with_failures_ && Pick(30) == 0) {  // By itself.
          node.truth = kFailed;
          Learn(i);
        }
      }
    }
  }

  void SetGate(std::size_t i, bool fails) {
    nodes_[i].truth = fails ? Node::Truth::kFailed : Node::Truth::kSucceeded;
    Learn(i);
  }

  void Learn(std::size_t i) {
    Node& node = nodes_[i];
    if (node.IsGate() && !node.IsOver()) {
      return SetGate(i, with_failures_ && Pick(3) == 0);
    }
    if (!node.IsOver()) return;
    const bool failed = node.truth == Node::Truth::kFailed;
    any_failed_ |= failed;
    Observe(node.point, failed ? Evidence::kFailed : Evidence::kSucceeded);
    failed ? void(node.shown = true) : Show(i);
  }

  void Finish(Lane& lane) {
    const auto is_running = [&](const Node& node) {
      return node.lane == &lane && !node.IsOver();
    };
    if (std::ranges::any_of(nodes_, is_running)) return;
    Observe(lane.Tail(), Evidence::kFinished);
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].lane == &lane) Show(i);
    }
  }

  // It and all that it follows. A program would reason so, failures or not.
  std::set<std::size_t> Before(std::size_t last) const {
    std::set<std::size_t> all = {last};
    for (std::size_t i = last + 1; i-- > 0;) {
      if (!all.contains(i)) continue;
      all.insert(nodes_[i].named.begin(), nodes_[i].named.end());
      all.insert(nodes_[i].ordered.begin(), nodes_[i].ordered.end());
    }
    return all;
  }

  void Show(std::size_t last) {
    for (const std::size_t i : Before(last)) {
      nodes_[i].shown |= nodes_[i].IsOver();
    }
  }

  std::set<Point> UnsetGatesBefore(std::size_t last) const {
    std::set<Point> gates;
    for (const std::size_t i : Before(last)) {
      if (nodes_[i].IsGate() && !nodes_[i].IsOver())
        gates.insert(nodes_[i].point);
    }
    return gates;
  }

  // With no more help from the program.
  bool CanEnd(std::size_t last) const {
    std::vector<bool> can;
    for (std::size_t i = 0; i <= last; ++i) {
      const Node& node = nodes_[i];
      const auto all_can = [&](const std::vector<std::size_t>& list) {
        return std::ranges::all_of(list,
                                   [&](std::size_t j) { return bool{can[j]}; });
      };
      can.push_back(
          node.IsOver() || Any(node.named, Node::Truth::kFailed) ||
          (!node.IsGate() && all_can(node.named) && all_can(node.ordered)));
    }
    return can.back();
  }

  std::mt19937 random_;
  const bool with_failures_;
  bool any_failed_ = false;
  std::vector<Lane*> lanes_;
  std::vector<Node> nodes_;
};

void PlayHistories(bool with_failures) {
  // --gtest_random_seed=N plays others.
  const auto first = static_cast<unsigned>(GTEST_FLAG_GET(random_seed));
  for (unsigned seed = first * 150; seed < (first + 1) * 150; ++seed) {
    SCOPED_TRACE(seed);
    History history(seed, with_failures);
    for (int step = 0; step < 60; ++step) {
      history.Step();
      ASSERT_NO_FATAL_FAILURE(history.Check()) << "at step " << step;
    }
    ASSERT_NO_FATAL_FAILURE(history.End());
  }
}

TEST(Timeline, KnowsExactlyWhatTheEvidenceShows) { PlayHistories(false); }

TEST(Timeline, NeverKnowsTooMuchAfterAFailure) { PlayHistories(true); }

// The mutex is the driver's: it decides the order, and the layer hears later.
TEST(Timeline, ThreadsShareALane) {
  struct Ordered : Use {
    Ordered(const std::atomic<int>& done, int place)
        : done(done), place(place) {}
    ~Ordered() override { EXPECT_GE(done, place); }
    const std::atomic<int>& done;
    const int place;
  };
  Lane& lane = NewLane(true);
  std::mutex driver;
  int enqueued = 0;
  std::atomic<int> done = 0;
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 2000; ++round) {
      const std::uint64_t seen = lane.submitted();
      const int place = (std::scoped_lock(driver), ++enqueued);
      if (random() % 8 == 0) std::this_thread::yield();
      Links links;
      const Point gate =
          random() % 8 == 0 ? SubmitGate(std::make_shared<TestUse>()) : Point();
      if (gate) links.after.push_back(gate);
      links.uses.push_back(std::make_shared<Ordered>(done, place));
      const Point point = gate || random() % 2 == 0 ? Submit(lane, seen, links)
                                                    : Submit(lane, seen);
      Observe(gate, Evidence::kSucceeded);
      if (!links.uses.empty() || random() % 4 == 0) {
        (std::scoped_lock(driver), done = std::max<int>(done, place));
        Observe(point, Evidence::kSucceeded);
        EXPECT_TRUE(HasEnded(point));
      }
    }
  };
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 4; ++seed) threads.emplace_back(work, seed);
  threads.clear();
  done = enqueued;
  Observe(lane.Tail(), Evidence::kFinished);
  EXPECT_FALSE(lane.Busy() || lane.HeldBack());
}

TEST(Timeline, WhatEndsBehindAnUnsetGateIsNotKept) {
  Lane& lane = NewLane(false);
  Links gated;
  gated.after.push_back(SubmitGate(std::make_shared<TestUse>()));
  const Point gate = gated.after.front();
  const Point held = Submit(lane, 0, gated);
  for (int round = 0; round < 10'000; ++round) {
    Links links;
    const std::weak_ptr<Use> use =
        links.uses.emplace_back(std::make_shared<TestUse>());
    Observe(Submit(lane, lane.submitted(), links), Evidence::kSucceeded);
    ASSERT_TRUE(use.expired());
  }
  EXPECT_TRUE(IsHeldBack(held));
  EXPECT_FALSE(lane.HasRunnable());
  Observe(gate, Evidence::kSucceeded);
  EXPECT_TRUE(lane.HasRunnable());
}

TEST(Timeline, ADoubtEndsNothing) {
  Lane& lane = NewLane(true);
  Links links;
  const std::weak_ptr<Use> use =
      links.uses.emplace_back(std::make_shared<TestUse>());
  const Point point = Submit(lane, 0, links);
  EXPECT_TRUE(use.lock()->certain());
  AllMayHaveEnded();
  EXPECT_EQ(ProgressOf(point), Progress::kMayHaveEnded);
  EXPECT_FALSE(use.lock()->certain());
}

}  // namespace
}  // namespace clguard::timeline
