// Hears from a loader which drivers it finds, by redirecting its imports. The
// loader still opens, asks and orders the drivers itself.

#ifndef CLGUARD_LAYER_ENTRY_LOADER_WATCH_H_
#define CLGUARD_LAYER_ENTRY_LOADER_WATCH_H_

#include <atomic>
#include <string_view>

#include "layer/platform/hooks/loaders.h"
#include "layer/platform/os/threads.h"

namespace clguard::entry {

// Call before the loader has looked into its first driver. Unless it will start
// the layer itself, its platforms go to TakeTables. It stays loaded from now
// on.
void WatchLoader(const platform::OpenClLibrary& loader);
bool IsWatched(const platform::OpenClLibrary& loader);

// Whether the functions that it looks up in a driver pass the layer.
bool AreLookupsSeen(const platform::OpenClLibrary& loader);

// These three are for each system's WatchLoader. ShowToLoader returns what a
// loader is to get for a function that it has found in the library at `driver`.
void NoteWatched(const platform::OpenClLibrary& loader, bool is_watched);
void* ShowToLoader(platform::Address loader, platform::Address driver,
                   std::string_view name, void* function);
// On which a loader has last listed platforms.
inline constinit std::atomic<platform::ThreadId> listing_thread = 0;

// Loaders that have looked for drivers. A call to any other would start it.
void NoteStarted(platform::Address loader);
bool HasStarted(const platform::OpenClLibrary& loader);

// Linux only: what the preloaded library calls.
void BeforeDlopen(const void* caller);
// Whether the layer will hear of loaders that come later.
bool IsPreloaded();

// Drivers that a loader has asked for platforms, by base address.
void NoteSeenDriver(platform::Address base);
bool WasDriverSeen(platform::Address base);

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_LOADER_WATCH_H_
