// Starts the layer, and keeps its settings up to date.

#ifndef CLGUARD_LAYER_STARTUP_H_
#define CLGUARD_LAYER_STARTUP_H_

#include <CL/cl_icd.h>

#include <optional>
#include <string>
#include <string_view>

#include "layer/platform/modules.h"

namespace clguard {

// A name for clGetLayerInfo, outside the registry's ranges, by which copies of
// the library ask each other who guards the process. The answer is a cl_bool.
inline constexpr cl_uint kLayerIsGuarding = 0x434C4701;

bool IsGuarding();

// An address in another copy of the library that guards the process, or 0.
platform::Address OtherGuardingCopy();

// Why a loader started this copy in vain, or null.
const char* WhyPassive();

// Returns the layer's table, or null if it is to pass everything through.
const cl_icd_dispatch* Start(const cl_icd_dispatch& target, cl_uint count,
                             platform::Address loader);

// Reads the environment, the first time.
void LoadSettings();

// Returns what is wrong, if anything.
std::optional<std::string> ChangeSetting(std::string_view name,
                                         std::string_view value);

}  // namespace clguard

#endif  // CLGUARD_LAYER_STARTUP_H_
