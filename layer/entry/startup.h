// Starts the layer, and keeps its settings up to date.

#ifndef CLGUARD_LAYER_ENTRY_STARTUP_H_
#define CLGUARD_LAYER_ENTRY_STARTUP_H_

#include <CL/cl_icd.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "layer/platform/os/modules.h"

namespace clguard {

// A name for clGetLayerInfo, outside the registry's ranges, by which copies of
// the library ask each other who guards the process. The answer is a cl_bool.
inline constexpr cl_uint kLayerIsGuarding = 0x434C4701;

bool IsGuarding();

// An address in another copy of the library that guards the process, or 0.
platform::Address OtherGuardingCopy();

// Why a loader started this copy in vain, or null.
const char* WhyPassive();

struct WayDown {
  const cl_icd_dispatch& target;
  cl_uint count;             // Of its slots.
  platform::Address loader;  // An address in it.
  // Those that the target may not list.
  std::span<const cl_platform_id> platforms = {};
  // Whether the target is a driver and no loader.
  bool is_driver = false;
};

// Returns the layer's table, or null if it is to pass everything through. It
// may be called again, with more drivers.
const cl_icd_dispatch* Start(const WayDown& way);

// For a route that sees CLGUARD_MODE=off before it has a target.
void DeclineToStart();

// Tells `clguard run` that the layer has met a loader.
void NoteLoaded();

// False in a forked child.
bool IsProcessThatStarted();

// Reads the environment, the first time.
void LoadSettings();

// Returns what is wrong, if anything.
std::optional<std::string> ChangeSetting(std::string_view name,
                                         std::string_view value);

}  // namespace clguard

#endif  // CLGUARD_LAYER_ENTRY_STARTUP_H_
