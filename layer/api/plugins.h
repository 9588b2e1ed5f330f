// Keeps a library loaded while a callback into it is pending.

#ifndef CLGUARD_LAYER_API_PLUGINS_H_
#define CLGUARD_LAYER_API_PLUGINS_H_

#include <optional>
#include <string>

#include "layer/platform/modules.h"

namespace clguard::api {

enum class Pin : bool { kNo, kYes };

// The library that holds some code, if it is one that could be unloaded.
class Plugin {
 public:
  // Pins it if asked, unless this thread must not take the OS loader's lock.
  Plugin(const void* code, Pin pin);
  // May run on a driver's thread, so it leaves unpinning to the program's.
  ~Plugin();
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  bool IsLoaded() const;
  // For the finding, if it is not.
  const std::string& Loss() const { return loss_; }

 private:
  platform::Address code_;
  std::optional<platform::Module> module_;
  std::string loss_;
  bool pinned_ = false;
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_PLUGINS_H_
