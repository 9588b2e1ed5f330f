#include "layer/api/plugins.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_format.h"
#include "layer/platform/lock.h"
#include "layer/report/log.h"
#include "layer/report/stacks.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {
namespace {

using platform::Guard;
using platform::Lock;
using platform::Module;

struct Pinned {
  Module module;
  void* reference;
  int callbacks;
};

// Guarded by Lock::kPlugins.
std::vector<Pinned>& Pins() {
  static auto* const pins = new std::vector<Pinned>;
  return *pins;
}

// Requires Lock::kPlugins.
auto FindPin(const Module& module) {
  return std::find_if(Pins().begin(), Pins().end(),
                      [&](const Pinned& pin) { return pin.module == module; });
}

// A library's constructor or destructor holds the loader's lock, and may be
// waiting for a thread that the library started, or for the driver's.
bool MayUseLoader(const Module& module) {
  if (platform::IsMainThread()) return true;
  if (shutdown::ThisThread().drivers_own) return false;
  std::array<platform::Address, 64> frames;
  const std::size_t count = platform::CaptureStack(frames);
  if (count == frames.size()) return true;
  for (std::size_t i = count; i-- > 0;) {
    const auto owner = platform::ModuleAt(frames[i]);
    if (owner && owner->role != Module::Role::kRuntime) return owner != module;
  }
  return true;
}

bool AddToPin(const Module& module) {
  const Guard guard(Lock::kPlugins);
  const auto pin = FindPin(module);
  if (pin != Pins().end()) ++pin->callbacks;
  return pin != Pins().end();
}

bool PinModule(const Module& module) {
  if (AddToPin(module)) return true;
  void* const reference =
      MayUseLoader(module) ? platform::ReferenceModule(module) : nullptr;
  if (reference == nullptr) return false;
  // If two threads get here, the second entry stays idle and is let go.
  const Guard guard(Lock::kPlugins);
  Pins().push_back({module, reference, 0});
  ++FindPin(module)->callbacks;
  return true;
}

// Returns whether none is left.
bool UnpinIdle() {
  bool all = true;
  report::Attempt([&] {
    std::vector<Pinned> pins;
    {
      const Guard guard(Lock::kPlugins);
      pins = Pins();
    }
    for (const Pinned& seen : pins) {
      if (seen.callbacks != 0) continue;
      if (!MayUseLoader(seen.module)) {
        all = false;
        continue;
      }
      {
        const Guard guard(Lock::kPlugins);
        const auto idle =
            std::find_if(Pins().begin(), Pins().end(), [&](const Pinned& pin) {
              return pin.module == seen.module && pin.callbacks == 0;
            });
        if (idle == Pins().end()) continue;
        Pins().erase(idle);
      }
      platform::UnreferenceModule(seen.reference);
    }
  });
  return all;
}

}  // namespace

Plugin::Plugin(const void* code, Pin pin)
    : code_(reinterpret_cast<platform::Address>(code)),
      module_(platform::ModuleAt(code_)) {
  if (module_ && module_->role != Module::Role::kLibrary) module_.reset();
  if (!module_) return;
  pinned_ = pin == Pin::kYes && PinModule(*module_);
  if (pinned_) return;
  loss_ = absl::StrFormat("the callback's library %s was unloaded",
                          report::ShortName(module_->path));
}

Plugin::~Plugin() {
  if (!pinned_) return;
  const Guard guard(Lock::kPlugins);
  if (--FindPin(*module_)->callbacks == 0) shutdown::RequestChore(UnpinIdle);
}

bool Plugin::IsLoaded() const {
  bool loaded = true;
  if (module_ && !pinned_) {
    report::Attempt([&] { loaded = platform::ModuleAt(code_) == module_; });
  }
  return loaded;
}

}  // namespace clguard::api
