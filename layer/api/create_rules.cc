#include "layer/api/create_rules.h"

#include <algorithm>
#include <array>
#include <vector>

#include "layer/objects/allocations.h"
#include "layer/report/log.h"
#include "layer/timeline/host_uses.h"
#include "layer/timeline/queue.h"

namespace clguard::api {
namespace {

using objects::Known;
using objects::next;
using objects::ParentDetails;
using objects::Record;

std::vector<cl_device_id> DevicesOf(cl_context context) {
  std::size_t size = 0;
  next.clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, nullptr, &size);
  std::vector<cl_device_id> devices(size / sizeof(cl_device_id));
  next.clGetContextInfo(context, CL_CONTEXT_DEVICES, size, devices.data(),
                        nullptr);
  return devices;
}

bool NamesGraphicsApi(const cl_context_properties* properties) {
  // GL, EGL, GLX, WGL and CGL; Direct3D 9, 9Ex and DXVA; 10 and 11; Intel's
  // own for 9, 9Ex and DXVA; VA.
  constexpr auto kNames = std::to_array<cl_context_properties>(
      {0x2008, 0x2009, 0x200A, 0x200B, 0x200C, 0x2025, 0x2026, 0x2027, 0x4014,
       0x401D, 0x4026, 0x4072, 0x4073, 0x4097});
  for (; properties != nullptr && *properties != 0; properties += 2) {
    if (properties[1] != 0 && std::ranges::count(kNames, *properties) != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

void RegisterMem(const NewMem& mem) {
  Record* const base = mem.built_on ? Known(mem.built_on) : nullptr;
  objects::Birth birth{mem.type, mem.handle, base ? base : mem.context};
  objects::HostRegion array;
  if (const objects::Hold held{base}) {
    const auto* host = base->details<objects::HostDetails>();
    if (host != nullptr) array = host->array;
  } else {
    birth.size = mem.size != 0
                     ? mem.size
                     : objects::Query<std::size_t>(next.clGetMemObjectInfo,
                                                   mem.handle, CL_MEM_SIZE);
    array = objects::HostRegion::Of(mem.host_memory,
                                    static_cast<std::size_t>(birth.size));
  }
  // Properties may import memory from another API.
  if (mem.has_properties || array.start != 0) {
    birth.flags |= objects::kEndIsVisible;
  }
  if (array.start != 0) {
    report::IgnoringOom([&] {
      auto details = std::make_unique<objects::HostDetails>(array, birth.size);
      if (objects::GuardsHostMemory() && base == nullptr &&
          objects::AllocationAt(mem.host_memory) == nullptr) {
        timeline::CompareSourcesIn(array);
        details->use =
            timeline::HostUse::Begin({timeline::HostRole::kArray, array,
                                      mem.call, timeline::StackForHostUse()});
      }
      birth.details = std::move(details);
      birth.flags |= objects::kHasHostSide;
    });
  }
  objects::Track(std::move(birth));
}

void RegisterQueue(cl_command_queue queue, cl_context context,
                   cl_device_id device) {
  report::IgnoringOom([&] {
    const auto properties = objects::Query<cl_command_queue_properties>(
        next.clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
    // A default device queue whose release was put off would stay the default.
    const std::uint16_t flags =
        (properties & CL_QUEUE_ON_DEVICE) != 0 ? objects::kEndIsVisible : 0;
    const Record* const device_record = objects::DeviceRecord(device);
    timeline::Queue& lane = timeline::Queue::Take();
    lane.Attach(
        objects::Track({.type = Type::kQueue,
                        .key = queue,
                        .parent = Known(context),
                        .flags = flags,
                        .driver = device_record ? device_record->driver()
                                                : std::uint8_t{0},
                        .point = lane.Tail()}),
        device, properties);
  });
}

void RegisterContext(cl_context context,
                     const cl_context_properties* properties,
                     std::span<const cl_device_id> devices,
                     timeline::CallbackId error_callback) {
  objects::NoteDevicesEnumerated();
  if (context == nullptr) return timeline::CancelCallback(error_callback);
  report::IgnoringOom([&] {
    const std::vector<cl_device_id> members =
        devices.empty() ? DevicesOf(context)
                        : std::vector(devices.begin(), devices.end());
    // PoCL 3.1 returns such a one with its error, and aborts if that is freed
    // after a real one.
    if (members.empty()) {
      if (objects::Find(context) != nullptr)
        objects::NoteUnseenMaker(objects::Kind::kContext);
      return;
    }
    auto details = std::make_unique<ParentDetails>();
    objects::Birth birth{Type::kContext, context};
    if (NamesGraphicsApi(properties))
      birth.flags = objects::kSharedWithGraphics;
    for (cl_device_id device : members) {
      Record* const record = objects::DeviceRecord(device);
      if (record == nullptr) continue;
      birth.driver = record->driver();
      if (record->type() == Type::kSubDevice) {
        details->parents.emplace_back(record);
      }
    }
    ParentDetails& kept = *details;
    birth.details = std::move(details);
    if (objects::Track(std::move(birth)) != nullptr && error_callback != 0) {
      kept.error_callback =
          std::make_unique<timeline::CallbackOwner>(error_callback);
    }
  });
}

}  // namespace clguard::api
