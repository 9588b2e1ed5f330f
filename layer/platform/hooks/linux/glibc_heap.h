// What can be read from the heap of glibc's allocator. Every read is one that
// cannot fault, and what does not look right is ignored.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_GLIBC_HEAP_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_GLIBC_HEAP_H_

#include <optional>

#include "layer/platform/hooks/heap_hooks.h"

namespace clguard::platform {

// What malloc_usable_size would say, if a block in use starts there.
std::optional<std::size_t> GlibcRoomAt(Address start);

// Likewise, but only for a block that has a mapping of its own.
std::optional<std::size_t> GlibcRoomOfMappedAt(Address start);

// Calls NoteBlock for those of the main arena, with their room as their size.
void NoteGlibcBlocks();

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_GLIBC_HEAP_H_
