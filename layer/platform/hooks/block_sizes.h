// The sizes that the program asked for, of its heap blocks.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_BLOCK_SIZES_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_BLOCK_SIZES_H_

#include <optional>

#include "layer/platform/hooks/heap_hooks.h"

namespace clguard::platform {

// From now on, program_frees.h's hooks keep the table. For start-up.
void KeepBlockSizes();

struct SizedBlock : HeapBlock {
  std::size_t room;  // What the allocator says that it has.
};

// The block that `start` lies in, if it is known and ends before `end`.
std::optional<SizedBlock> BlockThatEndsIn(Address start, Address end);

// For those hooks. They take no lock and allocate nothing.
bool KeepsBlockSizes();
void NoteBlock(const SizedBlock& block);
void ForgetBlock(Address start, std::size_t room);

// The OS's part. A free may go unheard, so the first is a second opinion. The
// other finds a large block that is older than the table.
bool MayStillBeAllocated(const SizedBlock& block);
std::optional<SizedBlock> UnlistedBlockAt(Address start);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_BLOCK_SIZES_H_
