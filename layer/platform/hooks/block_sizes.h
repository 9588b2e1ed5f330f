// The sizes that the program asked for, of its heap blocks.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_BLOCK_SIZES_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_BLOCK_SIZES_H_

#include <optional>

#include "layer/platform/hooks/heap_hooks.h"

namespace clguard::platform {

// From now on, program_frees.h's hooks keep the table. For start-up.
void KeepBlockSizes();

// The block that `start` lies in, if it is known and ends before `end`.
std::optional<HeapBlock> BlockThatEndsIn(Address start, Address end);

// For those hooks. `room` is what the allocator says that the block has. They
// take no lock and allocate nothing.
bool KeepsBlockSizes();
void NoteBlock(HeapBlock block, std::size_t room);
void ForgetBlock(Address start, std::size_t room);

// The OS's part. A free may go unheard, so the first is a second opinion. The
// other finds a large block that is older than the table.
bool MayStillBeAllocated(HeapBlock block);
std::optional<HeapBlock> UnlistedBlockAt(Address start);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_BLOCK_SIZES_H_
