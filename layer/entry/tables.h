// The table route. Every ICD loader calls `object->dispatch->clFoo`, so the
// layer keeps a copy of each driver's table and writes its own entries over the
// original. It does not matter how the program found its loader.

#ifndef CLGUARD_LAYER_ENTRY_TABLES_H_
#define CLGUARD_LAYER_ENTRY_TABLES_H_

#include <CL/cl_icd.h>

#include <span>

#include "layer/platform/os/modules.h"

namespace clguard::entry {

// Takes over those of the platforms' tables that are new. `loader` is an
// address in the loader that found them. Nothing says when that has found its
// last driver, so the layer starts at the first call for a device or a context.
void TakeTables(std::span<const cl_platform_id> platforms,
                platform::Address loader);
bool AnyTableTaken();

// Starts the layer if tables are waiting for it. Returns whether their calls
// now pass it.
bool StartOnTables();

// A loader has started the layer with this target. Once tables are taken too,
// it gets only the calls that name no object, or it would send them back.
void SetLoaderBelow(const cl_icd_dispatch& target, cl_uint count);

// Such a layer may lie between this one and the loader, and would be skipped.
bool AnyOtherLayer();

// Some platform's calls could not be reached.
void NoteTableRefused();
bool AnyTableRefused();

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_TABLES_H_
