// What a device says that it can do. Only what lies beyond that is unsupported:
// a feature that it advertises and then fails is a failure.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_LIMITS_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_LIMITS_H_

#include <CL/cl.h>

#include "layer/tools/scripts/model.h"

namespace clguard::scripts {

// The feature that the device lacks for the step, or null.
const char* Lack(const Step& step, const Model& model, cl_device_id device,
                 int version);

// Whether a step that makes an object asks for more than the device has. For a
// sub-device, `device` is its parent.
bool IsBeyond(const Step& step, const Model& model, cl_device_id device);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_LIMITS_H_
