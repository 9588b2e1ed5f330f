// Windows has the loader's layers and the stand-in, but no table route.

#include "layer/entry/recording.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"

namespace clguard::entry {

const cl_icd_dispatch* OnInitLayer(const cl_icd_dispatch& target, cl_uint count,
                                   platform::Address loader) {
  if (route == Route::kStandIn) return nullptr;
  const cl_icd_dispatch* const table = SetFront(Start({target, count, loader}));
  if (table != nullptr) route = Route::kLayer;
  return table;
}

const char* PrepareToEnable() { return nullptr; }

void FinishEnabling() {}

void NoteDriversBehind() {}

void StartIfPending() {}

std::optional<std::string> Bypass() { return std::nullopt; }

}  // namespace clguard::entry
