// The layer's dispatch table.

#ifndef CLGUARD_LAYER_API_DISPATCH_H_
#define CLGUARD_LAYER_API_DISPATCH_H_

#include <string_view>

#include "layer/api/slots.h"
#include "layer/objects/drivers.h"

namespace clguard::api {

// Takes `count` slots of `target` as the way to the drivers. Returns false, and
// changes nothing, if they lack OpenCL 1.0 or lead back into this layer.
bool SetTarget(const cl_icd_dispatch& target, cl_uint count);

// For observe mode: of the calls that the layer adds, only queries get through.
void MuteOwnCalls();

// Has a null slot wherever the target does.
const cl_icd_dispatch& OwnTable();

// The function in this layer's table with that name, or null.
void* OwnEntry(std::string_view name);

// Calls a loader's clGetDeviceIDs, and returns whether the call arrived in this
// layer's table. If so it goes no further.
bool CallArrives(slots::clGetDeviceIDs::Pointer through, cl_platform_id id);

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_DISPATCH_H_
