// Chooses how the layer gets into the path of calls, so that each call passes
// it once however many loaders there are.

#ifndef CLGUARD_LAYER_ENTRY_ROUTES_H_
#define CLGUARD_LAYER_ENTRY_ROUTES_H_

#include <atomic>
#include <optional>
#include <string>

#include "layer/entry/private_queries.h"
#include "layer/platform/os/modules.h"

namespace clguard::entry {

inline constinit std::atomic<Route> route = Route::kNone;

// A loader starts its layers. Returns the table for it, or null for none.
const cl_icd_dispatch* OnInitLayer(const cl_icd_dispatch& target, cl_uint count,
                                   platform::Address loader);

// For clguard_enable. The first comes before the program's loader is started,
// and returns why it must not be, or null. The second comes after, and reaches
// the calls of other loaders, present or future.
const char* PrepareToEnable();
void FinishEnabling();

// The drivers that are loaded by now were opened behind the layer.
void NoteDriversBehind();

// Starts the layer now if it is only waiting for a call.
void StartIfPending();

// Says which library the program can call past the layer, if there is one. It
// sends a call through each loader that has started, to see it arrive.
std::optional<std::string> Bypass();

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_ROUTES_H_
