// Tells root devices, which have no count, from sub-devices.

#ifndef CLGUARD_LAYER_OBJECTS_DEVICES_H_
#define CLGUARD_LAYER_OBJECTS_DEVICES_H_

#include <cstdint>

#include "layer/objects/record.h"

namespace clguard::objects {

Record* RegisterRootDevice(cl_device_id device);

// The record of any device. One that the layer has not seen is looked up in
// the driver; null if it turns out to be someone else's sub-device.
Record* DeviceRecord(cl_device_id device);

// Whether a driver has been asked for devices, and so may have threads.
bool DevicesEnumerated();
void NoteDevicesEnumerated();

void CountRootDeviceRelease();
std::uint64_t RootDeviceReleases();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_DEVICES_H_
