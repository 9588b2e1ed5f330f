#include "layer/entry/start_turn.h"

#include <atomic>
#include <chrono>
#include <cstdint>

#include "layer/objects/lookup.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"

namespace clguard::entry {
namespace {

struct alignas(8) Starter {
  bool operator==(const Starter&) const = default;

  std::uint32_t process = 0;
  std::uint32_t thread = 0;
};

constinit std::atomic<Starter> starter{};
static_assert(decltype(starter)::is_always_lock_free);

// Then its further calls do not wait for the same start again.
constinit thread_local bool waited_in_vain = false;

platform::Clock::duration Patience() {
  using std::chrono::milliseconds;
  if (waited_in_vain) return milliseconds(0);
  return milliseconds(platform::HoldsLoaderLock() ? 100 : 5000);
}

}  // namespace

StartTurn::StartTurn() {
  const Starter self{static_cast<std::uint32_t>(platform::ProcessId()),
                     static_cast<std::uint32_t>(platform::CurrentThread())};
  Starter other;
  const auto take = [&] {
    other = {};
    return starter.compare_exchange_strong(other, self);
  };
  taken_ = take();
  if (other == self) return;
  if (!taken_ && other.process == self.process) {
    taken_ = platform::WaitUntil(platform::Clock::now() + Patience(), take);
  }
  waited_in_vain = !taken_;
  if (!taken_) ExpectUnseenObjects();
}

StartTurn::~StartTurn() {
  if (taken_) starter = Starter();
}

void ExpectUnseenObjects() {
  for (std::size_t i = 0; i < objects::kKinds.size(); ++i) {
    objects::NoteUnseenMaker(static_cast<objects::Kind>(i));
  }
}

}  // namespace clguard::entry
