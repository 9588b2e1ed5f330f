#include "layer/api/create_rules.h"

#include <array>
#include <vector>

#include "layer/objects/queue_work.h"
#include "layer/report/log.h"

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

bool WasContext(cl_context context) {
  const Record* record = objects::Find(context);
  return record != nullptr && record->type() == Type::kContext &&
         !record->Load().Referenced();
}

// A dead context is too costly to keep in quarantine. Instead, where contexts
// are quick to make, one that lands on a dead one's address is made again.
cl_context CreateAtNewAddress(absl::FunctionRef<cl_context()> create) {
  const auto too_slow = platform::Clock::now() + std::chrono::milliseconds(10);
  std::array<cl_context, 3> rejected{};
  cl_context context = create();
  for (cl_context& slot : rejected) {
    if (context == nullptr || objects::options.observing() ||
        !WasContext(context) || platform::Clock::now() > too_slow) {
      break;
    }
    slot = std::exchange(context, create());
  }
  for (cl_context unwanted : rejected) {
    if (unwanted != nullptr) next.clReleaseContext(unwanted);
  }
  // If a device allows only one context, this also corrects the status.
  return context == nullptr && rejected[0] != nullptr ? create() : context;
}

}  // namespace

void RegisterMem(const NewMem& mem) {
  Record* const base = mem.built_on ? Known(mem.built_on) : nullptr;
  objects::Birth birth{mem.type, mem.handle, base ? base : Known(mem.context)};
  const void* host_memory = mem.host_memory;
  if (base != nullptr) {
    base->Mark(objects::kUsed);
    const auto* host = base->details<objects::HostDetails>();
    if (host != nullptr) host_memory = host->pointer;
  } else {
    birth.payload = mem.size != 0
                        ? mem.size
                        : objects::Query<std::size_t>(next.clGetMemObjectInfo,
                                                      mem.handle, CL_MEM_SIZE);
  }
  // Properties may import memory from another API.
  if (mem.has_properties || host_memory) birth.flags |= objects::kPrompt;
  if (host_memory != nullptr) {
    report::Attempt([&] {
      birth.details =
          std::make_unique<objects::HostDetails>(host_memory, birth.payload);
      birth.flags |= objects::kHostBacked;
    });
  }
  objects::Register(std::move(birth));
}

void RegisterQueue(cl_command_queue queue, cl_context context,
                   cl_device_id device) {
  report::Attempt([&] {
    const auto properties = objects::Query<cl_command_queue_properties>(
        next.clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
    const auto work =
        std::make_shared<objects::QueueWork>(queue, device, properties);
    // A delayed default device queue would still be the default.
    const std::uint16_t flags =
        (properties & CL_QUEUE_ON_DEVICE) != 0 ? objects::kPrompt : 0;
    const Record* const device_record = objects::DeviceRecord(device);
    Record* const record = objects::Register(
        {.type = Type::kQueue,
         .key = queue,
         .parent = Known(context),
         .flags = flags,
         .details = std::make_unique<objects::QueueDetails>(work),
         .driver = device_record ? device_record->driver() : std::uint8_t{0}});
    if (record != nullptr) WorkOf(*record).Attach(*record);
  });
}

cl_context MakeContext(absl::FunctionRef<cl_context()> create,
                       std::span<const cl_device_id> devices,
                       objects::CallbackId error_callback) {
  cl_context context = CreateAtNewAddress(create);
  objects::NoteDevicesEnumerated();
  shutdown::AfterHeavyCall();
  if (context == nullptr) {
    objects::CancelCallback(error_callback);
    return nullptr;
  }
  report::Attempt([&] {
    auto details = std::make_unique<ParentDetails>();
    details->error_callback = error_callback;
    objects::Birth birth{Type::kContext, context};
    for (cl_device_id device :
         devices.empty() ? DevicesOf(context)
                         : std::vector(devices.begin(), devices.end())) {
      Record* const record = objects::DeviceRecord(device);
      if (record != nullptr) birth.driver = record->driver();
      details->parents.push_back(record);
    }
    RegisterWithParents(std::move(birth), std::move(details));
  });
  return context;
}

void RegisterWithParents(objects::Birth birth,
                         std::unique_ptr<ParentDetails> details) {
  std::erase_if(details->parents, [](Record* parent) {
    if (parent == nullptr || parent->type() == Type::kRootDevice) return true;
    parent->Mark(objects::kHasChildren);
    return !objects::Hold::Take(*parent);
  });
  birth.flags |= objects::kHoldsParent;
  birth.details = std::move(details);
  objects::Register(std::move(birth));
}

}  // namespace clguard::api
