// Hears from a loader which drivers it finds, by redirecting its imports. The
// loader still opens, asks and orders the drivers itself.

#ifndef CLGUARD_LAYER_ENTRY_LOADER_WATCH_H_
#define CLGUARD_LAYER_ENTRY_LOADER_WATCH_H_

#include "layer/platform/hooks/linux/loaders.h"

namespace clguard::entry {

// Call before the loader has looked into its first driver. One that has layers
// finds this one at the end of OPENCL_LAYERS. Of any other, the platforms go to
// TakeTables. The loader stays loaded from now on.
void WatchLoader(const platform::OpenClLibrary& loader);
bool IsWatched(const platform::OpenClLibrary& loader);

// Loaders that have looked for drivers. A call to any other would start it.
void NoteStarted(platform::Address loader);
bool HasStarted(const platform::OpenClLibrary& loader);

// What the preloaded library calls.
void BeforeDlopen(const void* caller);
bool IsPreloaded();

// Drivers that a loader has asked for platforms, by base address.
void NoteSeenDriver(platform::Address base);
bool WasDriverSeen(platform::Address base);

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_LOADER_WATCH_H_
