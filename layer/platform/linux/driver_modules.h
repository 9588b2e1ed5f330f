// Decides which loaded modules belong to the drivers.

#ifndef CLGUARD_LAYER_PLATFORM_LINUX_DRIVER_MODULES_H_
#define CLGUARD_LAYER_PLATFORM_LINUX_DRIVER_MODULES_H_

#include <span>
#include <string>
#include <vector>

#include "layer/platform/linux/elf_image.h"

namespace clguard::platform {

struct DriverModule {
  ElfImage image;    // Not to be read until the module is pinned.
  std::string path;  // Empty if it is only needed by another, which pins it.
};

// The modules that contain `roots`, those in a root's private folder, and what
// these need, less whatever was there for the program before them. The test is
// never "new since last time": other threads load libraries too.
std::vector<DriverModule> FindDriverModules(std::span<const Address> roots);

// Whether `folder` holds only libraries of the driver at `icd`, both being
// canonical: its own folder unless that is a shared one, or a folder beside it
// that carries its name (libpocl.so and pocl/).
bool IsPrivateFolder(std::string_view folder, std::string_view icd);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_LINUX_DRIVER_MODULES_H_
