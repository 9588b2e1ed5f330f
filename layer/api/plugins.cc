#include "layer/api/plugins.h"

#include <algorithm>
#include <vector>

#include "layer/api/callbacks.h"
#include "layer/objects/table.h"
#include "layer/platform/hooks/unloads.h"
#include "layer/report/log.h"
#include "layer/shutdown/fork.h"
#include "layer/shutdown/on_request.h"

namespace clguard::api {
namespace {

using platform::Address;
using platform::Guard;
using Plugins = std::vector<std::shared_ptr<Plugin>>;
namespace locks = platform::locks;

Plugins& LoadedPlugins() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::plugins) {
  static auto* const plugins = new Plugins;
  return *plugins;
}

bool AnyRunning(const Plugins& plugins) {
  return std::ranges::any_of(
      plugins, [](const auto& plugin) { return plugin->running != 0; });
}

void OnClosing(absl::FunctionRef<bool(Address)> may_go) {
  if (!shutdown::MayWaitAtUnload()) return;
  report::IgnoringOom([&] {
    Plugins going;
    {
      const Guard guard(locks::plugins);
      for (const auto& plugin : LoadedPlugins()) {
        if (plugin.use_count() > 1) going.push_back(plugin);  // Has callbacks.
      }
    }
    std::erase_if(going, [&](const auto& plugin) {
      return !may_go(plugin->module.base);
    });
    if (going.empty()) return;
    shutdown::WaitAtUnload(
        [&](const timeline::PendingCallback& callback) {
          return std::ranges::count(
                     going, static_cast<const Callback&>(callback).plugin) != 0;
        },
        [&] { return AnyRunning(going); });
  });
}

void OnFinalised(Address base) {
  if (!shutdown::RecordsAreSound()) return;
  std::shared_ptr<Plugin> plugin;
  {
    const Guard guard(locks::plugins);
    const auto found = std::ranges::find(
        LoadedPlugins(), base, [](auto& each) { return each->module.base; });
    if (found == LoadedPlugins().end()) return;
    plugin = std::move(*found);
    LoadedPlugins().erase(found);
  }
  plugin->gone = true;
  if (plugin->running == 0 || !shutdown::MayWaitAtUnload()) return;
  report::IgnoringOom([&] {
    shutdown::WaitAtUnload([](const auto&) { return false; },
                           [&] { return plugin->running != 0; });
  });
}

}  // namespace

void WatchPlugins() {
  {
    const Guard guard(locks::plugins);
    LoadedPlugins();  // The hooks must not allocate it.
  }
  platform::ListenForUnloads({OnClosing, OnFinalised});
}

std::shared_ptr<Plugin> PluginAt(const void* code) {
  {
    const Guard guard(locks::plugins);
    for (const auto& known : LoadedPlugins()) {
      if (known->watched && known->functions.contains(code)) return known;
    }
  }
  const auto module = platform::ModuleAt(reinterpret_cast<Address>(code));
  if (!module || module->role != platform::Module::Role::kLibrary) {
    return nullptr;
  }
  std::shared_ptr<Plugin> plugin;
  {
    const Guard guard(locks::plugins);
    for (const auto& known : LoadedPlugins()) {
      if (known->module != *module) continue;
      known->functions.insert(code);
      return known;
    }
    // One that was not watched may have been at this address.
    std::erase_if(LoadedPlugins(), [&](const auto& known) {
      return known->module.base == module->base;
    });
    plugin = LoadedPlugins().emplace_back(std::make_shared<Plugin>(*module));
    plugin->functions.insert(code);
  }
  plugin->watched = platform::WatchForUnload(*module);
  return plugin;
}

bool PluginCall::IsLoaded(const void* code) const {
  if (plugin_ == nullptr) return true;
  bool loaded = !plugin_->gone;
  if (loaded && !plugin_->watched) {
    report::IgnoringOom([&] {
      loaded = platform::ModuleAt(reinterpret_cast<Address>(code)) ==
               plugin_->module;
    });
  }
  return loaded;
}

}  // namespace clguard::api
