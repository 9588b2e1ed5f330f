// Where on the stack the return addresses lie. That is known only on x86-64.

#ifndef CLGUARD_LAYER_PLATFORM_STACKS_RETURN_SLOTS_H_
#define CLGUARD_LAYER_PLATFORM_STACKS_RETURN_SLOTS_H_

#include <span>

#include "layer/platform/os/modules.h"

// That of CLGUARD_RETURN_ADDRESS(), or null.
#if defined(_MSC_VER) && defined(_M_X64)
#define CLGUARD_RETURN_SLOT() \
  static_cast<const ::clguard::platform::Address*>(_AddressOfReturnAddress())
#elif defined(__x86_64__)
#define CLGUARD_RETURN_SLOT() \
  (static_cast<const ::clguard::platform::Address*>(__builtin_dwarf_cfa()) - 1)
#else
#define CLGUARD_RETURN_SLOT() nullptr
#endif

namespace clguard::platform {

// Fills the start of `slots` with those that follow `slot`, outwards.
void ReturnSlotsAbove(const Address* slot, std::span<const Address*> slots);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_STACKS_RETURN_SLOTS_H_
