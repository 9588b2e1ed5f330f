#include "layer/objects/callbacks.h"

#include <unordered_map>

#include "layer/platform/os/lock.h"
#include "layer/platform/os/threads.h"

namespace clguard::objects {
namespace {

using platform::Guard;
namespace locks = platform::locks;

using Registry =
    std::unordered_map<CallbackId, std::shared_ptr<PendingCallback>>;
constinit Registry* registry ABSL_GUARDED_BY(locks::callbacks) = nullptr;
constinit CallbackId last_id ABSL_GUARDED_BY(locks::callbacks) = 0;

constinit std::atomic<platform::ThreadId> watcher = 0;
constinit std::atomic<bool> destroyed_elsewhere = false;

}  // namespace

CallbackId AddCallback(std::shared_ptr<PendingCallback> callback) {
  const Guard guard(locks::callbacks);
  if (registry == nullptr) registry = new Registry;
  // Makes room first: if that throws, the callback dies outside the lock.
  (*registry)[++last_id].swap(callback);
  return last_id;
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

}  // namespace clguard::objects
