// The generator: a script's features, its outline and its ends.

#include <utility>

#include "layer/tools/scripts/generator/author.h"

namespace clguard::scripts {
namespace {

constexpr int kEdition = 2;
constexpr std::uint32_t kRepeatedEvery = 50;
constexpr std::uint32_t kFirstRepeated = 10;
constexpr std::uint32_t kRepeats = 3000;

}  // namespace

Features::Features(Random& random, Manner manner, bool is_repeated) {
  const bool is_bold = manner == Manner::kBold;
  sub_devices = random.Percent(is_bold ? 8 : 22);
  images = random.Percent(25);
  pipes = random.Percent(3);
  svm = random.Percent(18);
  maps = random.Percent(30);
  regions = random.Percent(35);
  callbacks = random.Percent(50);
  gates = random.Percent(is_bold ? 70 : 30);
  if (is_repeated) return;  // Only what takes microseconds.
  // A build costs as much as the rest of ten scripts.
  kernels = random.Percent(30);
  clones = random.Percent(10);
  command_buffers = kernels && manner != Manner::kFaulty && random.Percent(25);
  destructors = random.Percent(45);
  context_destructors = random.Percent(30);
  host_arrays = random.Percent(20);
  early_callbacks = random.Percent(15);
  statuses = random.Percent(50);
  threads = random.Percent(50) ? 2 + random.Below(3) : 1;
  // A synchronous driver never returns from such a flush.
  flushes_gated = random.Percent(25);
  out_of_order = random.Percent(20);
  long_lists = random.Percent(12);
  if (!is_bold) return;
  failed_events = gates && random.Percent(35);
  early_releases = gates && random.Percent(50);
  uses_of_kept = early_releases && random.Percent(50);
  abrupt_exit = random.Percent(65) || !(failed_events || early_releases);
}

Author::Author(std::uint64_t seed, Manner manner, bool is_repeated)
    : random_(seed), manner_(manner), has_(random_, manner, is_repeated) {
  if (is_repeated) script_.repeat = kRepeats;
  if (has_.abrupt_exit) model_.Allow(Liberty::kAbruptExit);
  if (has_.failed_events) model_.Allow(Liberty::kFailedEvent);
  if (has_.early_releases) model_.Allow(Liberty::kEarlyRelease);
  if (has_.uses_of_kept) model_.Allow(Liberty::kUseOfKept);
}

Script Author::Write() {
  if (has_.sub_devices) Make(Verb::kSubDevice, Kind::kDevice, {});
  NewContext();
  // A short one is likelier to get past a driver's own faults.
  const std::uint32_t length = script_.repeat != 0 || random_.Percent(25)
                                   ? 3 + random_.Below(10)
                                   : 10 + random_.Below(70);
  if (script_.repeat == 0) PlayMotif();
  for (std::uint32_t i = 0; i < length; ++i) Act();
  if (has_.abrupt_exit) {
    ExitAbruptly();
  } else {
    WindDown();
  }
  return Renumbered(std::move(script_));
}

void Author::ReleaseSome(std::uint32_t percent) {
  for (const Object object : Shuffled([](const State& state) {
         return state.self != kRootDevice && state.self.kind != Kind::kHandler;
       })) {
    for (std::uint32_t left = StateOf(object).count; left > 0; --left) {
      if (random_.Percent(percent)) Release(object);
    }
  }
}

void Author::Drain() {
  const auto queues = [&] {
    return Shuffled([](const State& state) {
      return state.self.kind == Kind::kQueue && state.count > 0 &&
             state.busy > 0;
    });
  };
  const std::vector<Object> busy = queues();
  // One may wait for another's commands.
  if (busy.size() + last_events_.size() > 1) {
    for (const Object queue : busy) Try(Verb::kFlush, queue);
  }
  for (const Object queue : queues()) Try(Verb::kFinish, queue);
  for (const Object event : last_events_) {
    if (StateOf(event).count > 0) Try(Verb::kWait, event);
  }
  last_events_.clear();
}

void Author::WindDown() {
  is_ending_ = true;
  SetUserEvents(SIZE_MAX);
  if (!unmaps_.empty()) {
    Unmap();
    if (!unmaps_.empty()) Drain();
    Unmap();
  }
  ReleaseSome(random_.OneOf<std::uint32_t>({0, 50, 100}));
  Drain();
  for (const Object object : Watched()) Try(Verb::kAwait, object);
  if (script_.repeat != 0 || random_.Percent(80)) {
    ReleaseSome(100);
    ReleaseSome(100);  // Contexts that came before their SVM.
  }
  for (const Object object : Watched()) Try(Verb::kAwait, object);
}

void Author::ExitAbruptly() {
  if (random_.Percent(60)) SetUserEvents(SIZE_MAX);
  for (std::uint32_t left = random_.Below(3); left > 0; --left) {
    if (const auto queue = Pick({Kind::kQueue})) Abandon(*queue);
  }
  if (random_.Percent(40)) Try(Verb::kFlush, Pick({Kind::kQueue}));
  if (random_.Percent(25)) return;  // From main.
  Force({Verb::kExit});
  has_exited_ = true;
  const auto go_on = [&] {
    if (random_.Percent(20)) SetUserEvents(SIZE_MAX);
    if (random_.Percent(15)) Enqueue();
    if (random_.Percent(15)) Synchronise();
    if (random_.Percent(20)) Try(Verb::kFinish, Pick({Kind::kQueue}));
    ReleaseSome(random_.OneOf<std::uint32_t>({0, 0, 0, 30, 100}));
  };
  go_on();
  for (auto it = handlers_.rbegin(); it != handlers_.rend(); ++it) {
    Force({Verb::kHandler, {*it}});
    go_on();
  }
  if (random_.Percent(50)) return;
  Force({Verb::kHandler});
  go_on();
}

Script Generate(std::uint32_t seed, std::uint32_t index, Manner manner) {
  const bool is_repeated =
      manner == Manner::kLawful && index % kRepeatedEvery == kFirstRepeated;
  // Hashed, since the streams of neighbouring states would overlap.
  Random mixer(std::uint64_t{seed} << 32 | index);
  const std::uint64_t high = mixer.Below(UINT32_MAX);
  return Author(high << 32 | mixer.Below(UINT32_MAX), manner, is_repeated)
      .Write();
}

Script Generate(std::uint32_t seed, std::uint32_t index) {
  const bool is_bold = index % 5 == 2 || index % 5 == 4;
  return Generate(seed, index, is_bold ? Manner::kBold : Manner::kLawful);
}

std::string GeneratedName(std::uint32_t seed, std::uint32_t index) {
  return "generated-v" + std::to_string(kEdition) + '-' + std::to_string(seed) +
         '-' + std::to_string(index);
}

}  // namespace clguard::scripts
