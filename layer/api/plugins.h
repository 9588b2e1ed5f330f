// A plugin unloads when the program says so. The layer hears of it first, waits
// for the callbacks that point into it, and drops those that are left.

#ifndef CLGUARD_LAYER_API_PLUGINS_H_
#define CLGUARD_LAYER_API_PLUGINS_H_

#include <atomic>
#include <memory>
#include <set>

#include "layer/platform/os/lock.h"
#include "layer/platform/os/modules.h"

namespace clguard::api {

// A library that holds a callback, from its loading to its unloading.
struct Plugin {
  explicit Plugin(platform::Module library) : module(std::move(library)) {}

  const platform::Module module;
  // A callback counts itself and then reads `gone`; the unloading thread sets
  // that and then reads the count. So one always sees the other.
  std::atomic<int> running = 0;
  std::atomic<bool> gone = false;
  std::atomic<bool> watched = false;  // Whether `gone` will be set in time.
  // Its callbacks so far, which spare a walk of the modules.
  std::set<const void*> functions ABSL_GUARDED_BY(platform::locks::plugins);
};

// Without this call, callbacks are only dropped.
void WatchPlugins();

// Null if the code cannot be unloaded. Throws std::bad_alloc.
std::shared_ptr<Plugin> PluginAt(const void* code);

// One call into a plugin, or into code that stays if that is null.
class PluginCall {
 public:
  explicit PluginCall(Plugin* plugin) : plugin_(plugin) {
    if (plugin_ != nullptr) ++plugin_->running;
  }
  ~PluginCall() {
    if (plugin_ != nullptr) --plugin_->running;
  }
  PluginCall(const PluginCall&) = delete;
  PluginCall& operator=(const PluginCall&) = delete;

  bool IsLoaded(const void* code) const;

 private:
  Plugin* plugin_;
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_PLUGINS_H_
