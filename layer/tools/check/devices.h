// Finding the devices to check. Drivers are only ever loaded in child
// processes, so that none can crash or hang the check itself.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_DEVICES_H_
#define CLGUARD_LAYER_TOOLS_CHECK_DEVICES_H_

#include <string>
#include <vector>

#include "layer/tools/check/results.h"

namespace clguard::tools::check {

struct Selection {
  // Each is an .icd file or a driver's library. None: the installed drivers.
  std::vector<std::string> icds;
  // An index, or a part of the name in any letter case. Empty: all.
  std::string platform;
  std::string device;
};

// Throws std::runtime_error, which names the cause, if there is none. Adds the
// devices that are there but not selected to `left_out`, if that is given.
std::vector<Device> FindDevices(const Selection& selection,
                                std::vector<Device>* left_out = nullptr);

// Whether the selection's names, if it has any, fit a device.
bool NamesFit(const Selection& selection, const Device& device);

// A device's environment, and what keeps the layer out or puts it in.
EnvironmentChanges EnvironmentFor(const EnvironmentChanges& device, bool layer);

// Whether the OpenCL loader starts the layer.
bool LayerLoads(const Device& device);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_DEVICES_H_
