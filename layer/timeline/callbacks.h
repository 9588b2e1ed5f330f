// The program's callbacks that a driver has yet to call. The driver gets a
// number in place of a pointer, so a call that comes late, or twice, finds
// nothing.

#ifndef CLGUARD_LAYER_TIMELINE_CALLBACKS_H_
#define CLGUARD_LAYER_TIMELINE_CALLBACKS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "layer/timeline/host_uses.h"
#include "layer/timeline/late_hold.h"

namespace clguard::timeline {

using CallbackId = std::uintptr_t;

struct PendingCallback {
  enum class Trigger : std::uint8_t {
    kEvent,
    kBuild,
    kCommand,  // A native kernel or an SVM free, which a marker covers.
    kDestructor,
    kNone,  // May never come: a context's errors, or a build that has failed.
  };

  virtual ~PendingCallback() = default;

  // Whether the driver need never call: the event has failed, is a user event
  // that is unset, or may skip the status that was asked for.
  bool IsOptional() const;

  std::atomic<Trigger> trigger = Trigger::kNone;
  void* function = nullptr;
  void* data = nullptr;
  std::shared_ptr<HostUse> data_use;
  // Why exit must not let it run, if so.
  std::atomic<const char*> hazard = nullptr;
  objects::WeakRef subject;
  LateHold hold;  // On the program that is being built.
  // That it comes with, or after.
  platform::Relaxed<Point> command;
  bool on_completion = true;
  bool ends_uses = false;  // The driver is then done with its subject's memory.
  std::atomic<bool> seemed_lost = false;  // At the last sweep.
};

// Throws std::bad_alloc. Never returns 0.
CallbackId AddCallback(std::shared_ptr<PendingCallback> callback);

// Puts another in the place of one that is still there.
void ReplaceCallback(CallbackId id, std::shared_ptr<PendingCallback> callback);

std::shared_ptr<PendingCallback> FindCallback(CallbackId id);
std::shared_ptr<PendingCallback> TakeCallback(CallbackId id);

// Removes a callback, and gives its calls on other threads a moment to return.
void CancelCallback(CallbackId id);

// Cancels a callback when an object's details go.
struct CallbackOwner : objects::Details {
  explicit CallbackOwner(CallbackId callback) : id(callback) {}
  ~CallbackOwner() override { CancelCallback(id); }
  const CallbackId id;
};

std::vector<std::shared_ptr<PendingCallback>> AllCallbacks();

// Every destructor callback begins with NoteDestruction.
// DestroyedOnAnotherThread tells whether one has come since WatchDestructions,
// on any thread but the one that called that.
void WatchDestructions();
void NoteDestruction();
bool DestroyedOnAnotherThread();

// The callback that this thread is running.
inline constinit thread_local const PendingCallback* running_callback = nullptr;

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_CALLBACKS_H_
