#include "layer/objects/devices.h"

#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/lookup.h"
#include "layer/platform/os/lock.h"

namespace clguard::objects {
namespace {

constinit std::atomic<bool> enumerated = false;
constinit std::atomic<std::uint64_t> root_releases = 0;

std::uint8_t DriverOfDevice(cl_device_id device) {
  return DriverIndex(
      Query<cl_platform_id>(next.clGetDeviceInfo, device, CL_DEVICE_PLATFORM));
}

}  // namespace

Record* RegisterRootDevice(cl_device_id device) {
  const auto is_known = [&] { return IsLive(Find(device), Kind::kDevice); };
  if (is_known()) return Find(device);
  const std::uint8_t driver = DriverOfDevice(device);
  // Unlike any other object, two threads can get the same one at once. With no
  // parent, registering it calls no driver.
  const platform::Guard guard(locks::root_devices);
  if (is_known()) return Find(device);
  return Register({.type = Type::kRootDevice, .key = device, .driver = driver});
}

Record* DeviceRecord(cl_device_id device) {
  if (device == nullptr) return nullptr;
  if (Record* known = Known(device)) return known;
  const std::uint8_t driver = DriverOfDevice(device);
  if (driver == 0) return nullptr;
  const cl_uint name = DriverAt(driver).version >= 120
                           ? CL_DEVICE_PARENT_DEVICE
                           : CL_DEVICE_PARENT_DEVICE_EXT;
  auto* const parent = Query<cl_device_id>(next.clGetDeviceInfo, device, name);
  return parent == nullptr || parent == device ? RegisterRootDevice(device)
                                               : nullptr;
}

bool DevicesEnumerated() { return enumerated; }

void NoteDevicesEnumerated() { enumerated = true; }

void CountRootDeviceRelease() {
  root_releases.fetch_add(1, std::memory_order_relaxed);
}

std::uint64_t RootDeviceReleases() { return root_releases; }

}  // namespace clguard::objects
