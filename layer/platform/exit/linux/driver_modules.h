// Decides which loaded modules belong to the drivers.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_LINUX_DRIVER_MODULES_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_LINUX_DRIVER_MODULES_H_

#include <cstdint>
#include <map>
#include <span>
#include <string_view>

#include "layer/platform/exit/exit_hooks.h"

namespace clguard::platform {

enum class Tie : std::uint8_t {
  kOwn,     // The driver's library, or one that it opened.
  kShared,  // One that it needs, and that the program may use too.
};
// By base address.
using DriverModules = std::map<Address, Tie>;

// The modules that contain the roots, those that these have opened or that lie
// in their private folders, and all that those need. `known` are such modules
// whose calls of dlopen have been watched. The test is never "new since last
// time", because other threads load libraries too.
DriverModules FindDriverModules(const DriverRoots& roots,
                                const DriverModules& known);

// Whether `folder` holds only libraries of the driver at `icd`, both being
// canonical: its own folder unless that is a shared one, or a folder beside it
// that carries its name (libpocl.so and pocl/).
bool IsPrivateFolder(std::string_view folder, std::string_view icd);

// Whether one of them points into code that is neither a driver's, the layer's
// nor the C and C++ runtime's.
bool AnyInProgramCode(std::span<const Address> addresses);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_LINUX_DRIVER_MODULES_H_
