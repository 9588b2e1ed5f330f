// Finds the slots of an import that can be redirected with nobody the wiser.
// A slot that the module also reads is its value of `&function`, and a program
// may compare that with a copy that it took earlier.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_CALL_SLOTS_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_CALL_SLOTS_H_

#include <string_view>
#include <vector>

#include "layer/platform/os/linux/elf_image.h"

namespace clguard::platform {

// Those of the procedure linkage table, and those through which the module's
// code only calls or jumps, as Rust's does and any built with -fno-plt. Reads
// all of the code if there is a slot of the second sort.
std::vector<Address*> CallSlots(const ElfImage& image, std::string_view name);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_CALL_SLOTS_H_
