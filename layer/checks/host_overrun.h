// `host-overrun`: host memory that a call names goes past the end of its heap
// block.

#ifndef CLGUARD_LAYER_CHECKS_HOST_OVERRUN_H_
#define CLGUARD_LAYER_CHECKS_HOST_OVERRUN_H_

#include "layer/checks/call.h"
#include "layer/checks/regions.h"

namespace clguard::checks {

// Reports at once, since the driver may be about to crash. `role` is "the
// source", a flag's name or the like.
void CheckHostRange(Call& call, const Region& region, const char* role);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_HOST_OVERRUN_H_
