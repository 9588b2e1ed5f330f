#include "layer/tools/scripts/player/player.h"

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/programs/rig.h"

namespace clguard::scripts {
namespace {

class Player {
 public:
  Player(Script script, Model model, Pace pace)
      : script_(std::move(script)),
        model_(std::move(model)),
        calls_(script_, model_, pace),
        earlier_(std::exchange(newest, this)) {
    for (StepIndex index = 0; index < script_.steps.size(); ++index) {
      lanes_[script_.steps[index].thread].steps.push_back(index);
    }
  }

  std::vector<Answer> Run() {
    if (std::ranges::count(script_.steps, Verb::kExit, &Step::verb) != 0 ||
        model_.exits_busy()) {
      AtExit(kRootDevice);  // Like the destructor of a global.
    }
    calls_.Open();
    PlayOnce();
    if (script_.repeat > 1) Repeat();
    Conclude();
    std::vector<Answer> answers(script_.steps.size());
    for (StepIndex i = 0; i < answers.size(); ++i)
      answers[i] = calls_.answer(i);
    return answers;
  }

 private:
  struct Lane {
    std::vector<StepIndex> steps;
    std::size_t next = 0;
    std::atomic<StepIndex> returned = 0;  // Its steps below this one have.
    std::thread thread;
  };

  // Spins first: steps that overlap must start within microseconds to race.
  // On Windows, GCC 12's atomic::wait can miss its notification.
  template <class Condition>
  void WaitFor(const std::atomic<StepIndex>& watched, Condition condition) {
    constexpr int kSpins = 100;
    for (int spins = 0; spins < kSpins; ++spins) {
      if (condition(watched)) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    published_.wait(lock, [&] { return condition(watched); });
  }

  void Publish(std::atomic<StepIndex>& watched, StepIndex value) {
    {
      const std::lock_guard lock(mutex_);
      watched = value;
    }
    published_.notify_all();
  }

  void PlayOnce() {
    turn_ = kNoStep;
    for (Lane& lane : lanes_) {
      lane.next = 0;
      lane.returned = 0;
    }
    for (std::uint32_t thread = 1; thread < kMostThreads; ++thread) {
      Lane& lane = lanes_[thread];
      if (lane.steps.empty()) continue;
      lane.thread = std::thread([this, &lane] { Follow(lane); });
    }
    Publish(turn_, 0);
    Follow(lanes_[0]);
    // Returning would be a second exit.
    const auto exit =
        std::ranges::find(script_.steps, Verb::kExit, &Step::verb);
    if (exit != script_.steps.end()) scenarios::SleepForEver();
    for (Lane& lane : lanes_) {
      if (lane.thread.joinable()) lane.thread.join();
    }
  }

  // Returns at the lane's end, or at a `handler` that exit has yet to reach.
  void Follow(Lane& lane, std::optional<Object> handler = std::nullopt) {
    for (; lane.next < lane.steps.size(); ++lane.next) {
      const StepIndex index = lane.steps[lane.next];
      const Step& step = script_.steps[index];
      const Note& note = model_.notes()[index];
      WaitFor(turn_, [index](StepIndex turn) { return turn == index; });
      if (step.verb == Verb::kHandler &&
          handler != (step.operands.empty() ? kRootDevice : step.operands[0])) {
        return;
      }
      for (const StepIndex earlier : note.joins) {
        WaitFor(lanes_[script_.steps[earlier].thread].returned,
                [earlier](StepIndex below) { return earlier < below; });
      }
      if (step.verb == Verb::kExit) Exit(lane, index);
      const bool overlaps =
          step.overlaps && (note.stalls || !calls_.needs_turns());
      if (overlaps) Publish(turn_, index + 1);
      if (step.verb == Verb::kAtExit) {
        AtExit(step.made.value_or(kRootDevice));
      } else if (step.verb != Verb::kHandler) {
        calls_.Play(index);
      }
      Publish(lane.returned, index + 1);
      if (!overlaps) Publish(turn_, index + 1);
    }
  }

  [[noreturn]] void Exit(Lane& own, StepIndex index) {
    for (Lane& lane : lanes_) {
      if (&lane != &lanes_[0] && !lane.steps.empty() &&
          lane.steps.back() < index &&
          !script_.steps[lane.steps.back()].overlaps) {
        lane.thread.join();
      }
    }
    calls_.NoteEnding();
    exiting_ = &own;
    ++own.next;
    exit_step_ = index;
    AtExit(std::nullopt);
    std::exit(0);
  }

  void AtExit(std::optional<Object> handler) {
    handlers_.push_back(handler);
    std::atexit([] { newest->OnExitHandler(); });
  }

  void OnExitHandler() {
    const std::optional<Object> handler = handlers_.back();
    handlers_.pop_back();
    if (handler == kRootDevice) calls_.AccountForAbandoned();
    if (exiting_ == nullptr) return;
    if (!handler) Publish(turn_, exit_step_ + 1);
    Follow(*exiting_, handler);
    if (exiting_->next < exiting_->steps.size()) return;
    WaitFor(turn_,
            [&](StepIndex turn) { return turn == script_.steps.size(); });
    exiting_ = nullptr;
    Conclude();
  }

  void Conclude() {
    calls_.NoteEnding();
    scenarios::Say(kPlayedLine);
  }

  // Memory is measured from after a warm-up, which fills pools and caches. A
  // leak then shows in both stretches, and a heap's one-off growth does not.
  void Repeat() {
    const std::int64_t threads = scenarios::CurrentUsage().threads;
    const auto stretch = [&](std::uint32_t cycles) {
      constexpr std::uint32_t kFewest = 20;
      const double deadline = scenarios::NowInMilliseconds() + 1000;
      for (std::uint32_t i = 0;
           i < cycles &&
           (i < kFewest || scenarios::NowInMilliseconds() < deadline);
           ++i) {
        PlayOnce();
      }
      return scenarios::CurrentUsage();
    };
    const scenarios::Usage warm = stretch(script_.repeat / 5);
    const scenarios::Usage middle = stretch(script_.repeat * 2 / 5);
    const scenarios::Usage last = stretch(script_.repeat * 2 / 5);
    using Long = long long;
    std::fprintf(stderr, "KiB: %lld, %lld, %lld; threads: %lld, %lld\n",
                 Long{warm.resident_kib}, Long{middle.resident_kib},
                 Long{last.resident_kib}, Long{threads}, Long{last.threads});
    scenarios::Expect(last.threads - threads <=
                          kMostAddedThreads +
                              std::int64_t{std::thread::hardware_concurrency()},
                      "the number of threads grows");
    scenarios::Expect(
        std::min(middle.resident_kib - warm.resident_kib,
                 last.resident_kib - middle.resident_kib) < kMostGrowthKib,
        "memory grows");
  }

  // All stay reachable, for their callbacks and for a leak checker.
  static inline Player* newest = nullptr;

  const Script script_;
  const Model model_;
  Calls calls_;
  [[maybe_unused]] Player* const earlier_;
  std::array<Lane, kMostThreads> lanes_;
  std::atomic<StepIndex> turn_ = 0;  // The step that may start.
  std::mutex mutex_;
  std::condition_variable published_;
  // What is registered with atexit. The one that `exit` adds has no object.
  std::vector<std::optional<Object>> handlers_;
  Lane* exiting_ = nullptr;
  StepIndex exit_step_ = 0;
};

}  // namespace

std::vector<Answer> Play(Script script, std::uint32_t patience,
                         std::uint32_t (*measure)()) {
  Model model = Analyse(script);
  // Otherwise whether exit meets the compiler would depend on earlier runs.
  if (model.exits_busy() && std::getenv(kKeepCachesVariable) == nullptr) {
    scenarios::DisableKernelCaches();
  }
  const bool takes_time = std::ranges::any_of(script.steps, [](const Step& it) {
    return it.verb != Verb::kSleep && it[Option::kMicroseconds] != 0;
  });
  const Pace pace{takes_time ? measure() : 0, patience};
  return (new Player(std::move(script), std::move(model), pace))->Run();
}

}  // namespace clguard::scripts
