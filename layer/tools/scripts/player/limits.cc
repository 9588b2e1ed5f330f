#include "layer/tools/scripts/player/limits.h"

#include <algorithm>
#include <array>
#include <string>

namespace clguard::scripts {
namespace {

constexpr cl_device_info kCommandBufferQueueProperties =
    0x12AA;  // The required ones.

// Zero if the device does not know the name.
template <class T>
T DeviceInfo(cl_device_id device, cl_device_info name) {
  T value{};
  clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

bool CanBePartitioned(cl_device_id device) {
  using Ways = std::array<cl_device_partition_property, 16>;
  const auto ways = DeviceInfo<Ways>(device, CL_DEVICE_PARTITION_PROPERTIES);
  return std::ranges::count(ways, CL_DEVICE_PARTITION_EQUALLY) != 0;
}

bool HasExtension(cl_device_id device, const std::string& name) {
  std::size_t size = 0;
  clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, 0, nullptr, &size);
  std::string all(size, ' ');
  clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, size, all.data(), nullptr);
  std::ranges::replace(all, '\0', ' ');
  return (' ' + all).find(' ' + name + ' ') != std::string::npos;
}

}  // namespace

const char* Lack(const Step& step, const Model& model, cl_device_id device,
                 int version) {
  switch (step.verb) {
    case Verb::kSubDevice:
      return CanBePartitioned(device) ? nullptr : "sub-devices";
    case Verb::kCommandBuffer:
      if (!HasExtension(device, "cl_khr_command_buffer"))
        return "command buffers";
      return (DeviceInfo<cl_bitfield>(device, kCommandBufferQueueProperties) &
              ~model.states()[step.operands[0].id].flags)
                 ? "command buffers for such a queue"
                 : nullptr;
    case Verb::kQueue:
      return (step[Option::kFlags] & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE &
              ~DeviceInfo<cl_bitfield>(device, CL_DEVICE_QUEUE_PROPERTIES))
                 ? "out-of-order queues"
                 : nullptr;
    case Verb::kImage:
    case Verb::kSampler:
      return DeviceInfo<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) ? nullptr
                                                                  : "images";
    case Verb::kPipe:
      return version >= 200 &&
                     DeviceInfo<cl_uint>(device, CL_DEVICE_PIPE_MAX_PACKET_SIZE)
                 ? nullptr
                 : "pipes";
    case Verb::kSvm:
      return version >= 200 &&
                     DeviceInfo<cl_bitfield>(device, CL_DEVICE_SVM_CAPABILITIES)
                 ? nullptr
                 : "SVM";
    case Verb::kKernel:
      return step.operands[0].kind == Kind::kKernel && version < 210
                 ? "OpenCL 2.1"
                 : nullptr;
    case Verb::kDestructor:
      return step.operands[0].kind == Kind::kContext && version < 300
                 ? "OpenCL 3.0"
                 : nullptr;
    default:
      return nullptr;
  }
}

bool IsBeyond(const Step& step, const Model& model, cl_device_id device) {
  const Model::State& made = model.states()[step.made.value_or(kRootDevice).id];
  const auto exceeds = [&](std::uint64_t number, cl_device_info name) {
    const auto limit = DeviceInfo<std::size_t>(device, name);
    return limit != 0 && number > limit;
  };
  if (made.bytes > DeviceInfo<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE))
    return true;
  switch (step.verb) {
    case Verb::kSubDevice:
      return !CanBePartitioned(device) ||
             DeviceInfo<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS) <
                 2 * std::max<std::uint64_t>(step[Option::kUnits], 1);
    case Verb::kSubBuffer: {
      const auto bits =
          DeviceInfo<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN);
      return bits != 0 && step[Option::kOffset] * 8 % bits != 0;
    }
    case Verb::kImage:
      return step.operands[0].kind == Kind::kBuffer
                 ? exceeds(made.width, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)
                 : exceeds(made.width, CL_DEVICE_IMAGE2D_MAX_WIDTH) ||
                       exceeds(made.height(), CL_DEVICE_IMAGE2D_MAX_HEIGHT);
    default:
      return false;
  }
}

}  // namespace clguard::scripts
