#include "layer/timeline/callbacks.h"

#include <unordered_map>

#include "layer/platform/os/lock.h"
#include "layer/platform/os/threads.h"
#include "layer/timeline/events.h"

namespace clguard::timeline {
namespace {

using platform::Guard;
namespace locks = platform::locks;

using Registry =
    std::unordered_map<CallbackId, std::shared_ptr<PendingCallback>>;
constinit Registry* registry ABSL_GUARDED_BY(locks::callbacks) = nullptr;
constinit CallbackId last_id ABSL_GUARDED_BY(locks::callbacks) = 0;

constinit std::atomic<platform::ThreadId> watcher = 0;
constinit std::atomic<bool> destroyed_elsewhere = false;

// A driver destroys an event without calling what is optional. One may be on
// its way even then, so it gets until the next sweep.
bool IsLost(PendingCallback& callback) {
  const Record* const event = callback.subject.get();
  return callback.trigger == PendingCallback::Trigger::kEvent &&
         (event == nullptr || event->Load().life > objects::Life::kReleased) &&
         callback.IsOptional() && callback.seemed_lost.exchange(true);
}

std::size_t CountPending() {
  const Guard guard(locks::callbacks);
  return registry->size();
}

// PoCL 7 appends to its callback thread's list in linear time and under that
// thread's lock, so once behind it never catches up, and the layer adds to its
// work. This waits only for as long as callbacks keep coming.
void LetDriverCatchUp() {
  for (std::size_t before = CountPending(); before != 0;) {
    platform::Sleep(std::chrono::microseconds(200));
    const std::size_t now = CountPending();
    if (now + 16 > std::exchange(before, now)) return;
  }
}

}  // namespace

bool PendingCallback::IsOptional() const {
  const Record* const event = subject.get();
  if (!on_completion || (event != nullptr && event->Has(objects::kFailed))) {
    return true;
  }
  if (event != nullptr && event->Has(objects::kComplete)) return false;
  return !command() || MayFail(command());
}

CallbackId AddCallback(std::shared_ptr<PendingCallback> callback) {
  static constinit std::size_t next_sweep = 0;
  std::vector<std::shared_ptr<PendingCallback>> lost;
  std::size_t overdue = 0;
  CallbackId id = 0;
  {
    const Guard guard(locks::callbacks);
    if (registry == nullptr) registry = new Registry;
    if (last_id >= next_sweep) {
      lost.reserve(registry->size());
      std::erase_if(*registry, [&](const auto& entry) {
        const Record* const subject = entry.second->subject.get();
        overdue += subject != nullptr && IsSettled(*subject);
        return IsLost(*entry.second) && lost.emplace_back(entry.second);
      });
      next_sweep = last_id + registry->size() / 4 + 1024;
    }
    // Makes room first: if that throws, the callback dies outside the lock.
    (*registry)[id = ++last_id].swap(callback);
  }
  if (overdue > 64 && !InCallback::Now()) LetDriverCatchUp();
  return id;
}

void ReplaceCallback(CallbackId id, std::shared_ptr<PendingCallback> callback) {
  const Guard guard(locks::callbacks);
  const auto found = registry->find(id);
  if (found != registry->end()) found->second.swap(callback);
}

std::shared_ptr<PendingCallback> FindCallback(CallbackId id) {
  const Guard guard(locks::callbacks);
  const auto found = registry->find(id);
  return found != registry->end() ? found->second : nullptr;
}

std::shared_ptr<PendingCallback> TakeCallback(CallbackId id) {
  const Guard guard(locks::callbacks);
  auto node = registry->extract(id);
  return node ? std::move(node.mapped()) : nullptr;
}

void CancelCallback(CallbackId id) {
  if (id == 0) return;
  const auto callback = TakeCallback(id);
  if (callback == nullptr || callback.get() == running_callback) return;
  // The program frees the callback's data next. The wait is short because the
  // callback may want a lock that this thread holds.
  constexpr std::chrono::milliseconds kPatience(250);
  platform::WaitUntil(platform::Clock::now() + kPatience,
                      [&] { return callback.use_count() == 1; });
  // use_count() is a relaxed load. A copy synchronises with the other owners.
  std::shared_ptr<PendingCallback>(callback).reset();
}

std::vector<std::shared_ptr<PendingCallback>> AllCallbacks() {
  std::vector<std::shared_ptr<PendingCallback>> callbacks;
  const Guard guard(locks::callbacks);
  if (registry == nullptr) return callbacks;
  callbacks.reserve(registry->size());
  for (const auto& entry : *registry) callbacks.push_back(entry.second);
  return callbacks;
}

void WatchDestructions() { watcher = platform::CurrentThread(); }

void NoteDestruction() {
  if (watcher != 0 && watcher != platform::CurrentThread()) {
    destroyed_elsewhere = true;
  }
}

bool DestroyedOnAnotherThread() { return destroyed_elsewhere; }

}  // namespace clguard::timeline
