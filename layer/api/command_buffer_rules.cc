#include "layer/api/command_buffer_rules.h"

#include <string_view>
#include <vector>

#include "layer/api/enqueue_rules.h"
#include "layer/platform/os/lock.h"
#include "layer/report/log.h"

namespace clguard::api {
namespace {

using objects::Known;
using objects::Record;
using platform::Guard;
namespace locks = platform::locks;

struct CommandBufferDetails : objects::ParentDetails {
  cl_version extension_version = 0;  // 0 if the device does not say.
};

CommandBufferDetails* DetailsOf(CommandBuffer buffer) {
  const Record* const record = Known(buffer);
  return record != nullptr ? record->details<CommandBufferDetails>() : nullptr;
}

cl_version ExtensionVersion(cl_device_id device) {
  const HeldErrors older_devices_fail;
  constexpr cl_device_info kName = CL_DEVICE_EXTENSIONS_WITH_VERSION;
  std::size_t size = 0;
  objects::next.clGetDeviceInfo(device, kName, 0, nullptr, &size);
  std::vector<cl_name_version> extensions(size / sizeof(cl_name_version));
  objects::next.clGetDeviceInfo(device, kName, size, extensions.data(),
                                nullptr);
  for (const cl_name_version& extension : extensions) {
    if (std::string_view(extension.name) == "cl_khr_command_buffer") {
      return extension.version;
    }
  }
  return 0;
}

}  // namespace

void RegisterCommandBuffer(CommandBuffer buffer,
                           std::span<const cl_command_queue> queues) {
  report::IgnoringOom([&] {
    auto details = std::make_unique<CommandBufferDetails>();
    for (cl_command_queue queue : queues) {
      if (objects::Hold held{Known(queue)}) {
        details->parents.push_back(std::move(held));
      }
    }
    Record* const first =
        details->parents.empty() ? nullptr : details->parents.front().get();
    if (const objects::QueueWork* work = WorkOfQueue(first)) {
      details->extension_version = ExtensionVersion(work->device());
    }
    objects::Track({.type = Type::kCommandBuffer,
                    .key = buffer,
                    .parent = first,
                    .details = std::move(details)});
  });
}

std::span<const void* const> MemArguments(CommandBuffer buffer,
                                          std::span<const void* const> words) {
  const CommandBufferDetails* const details = DetailsOf(buffer);
  if (details == nullptr || details->extension_version == 0) return {};
  return details->extension_version >= CL_MAKE_VERSION(0U, 9U, 5U)
             ? words.subspan(1)
             : words.first(words.size() - 1);
}

cl_int RecordCommand(const char* call, CommandBuffer buffer,
                     std::span<const void* const> handles, objects::Kind kind,
                     absl::FunctionRef<cl_int()> forward) {
  for (const void* handle : handles) {
    if (const cl_int error = CheckHandle(call, handle, kind)) return error;
  }
  const cl_int status = forward();
  CommandBufferDetails* const details = DetailsOf(buffer);
  if (status != CL_SUCCESS || details == nullptr) return status;
  for (const void* handle : handles) {
    objects::Hold object(Known(handle, kind));
    if (!object) continue;
    report::IgnoringOom([&] {
      const Guard guard(locks::queues);
      details->parents.push_back(std::move(object));
    });
  }
  return status;
}

cl_int LaunchCommandBuffer::Run(Function call, cl_uint queue_count,
                                const cl_command_queue* queues,
                                CommandBuffer buffer, cl_uint wait_count,
                                const cl_event* wait_list, cl_event* event) {
  // Only a finalised buffer can run, so nothing is being recorded.
  std::span<const objects::Hold> held;
  if (const auto* details = DetailsOf(buffer)) held = details->parents;
  // With no list, it runs on the queues that it was recorded for.
  std::vector<cl_command_queue> targets;
  report::IgnoringOom([&] {
    if (queues != nullptr) targets.assign(queues, queues + queue_count);
    for (const objects::Hold& object : held) {
      if (queues == nullptr && object->type() == Type::kQueue) {
        targets.push_back(objects::HandleOf<cl_command_queue>(*object));
      }
    }
  });
  const auto prepare = [&](objects::Command& command) -> cl_int {
    command.HasResults();
    command.Uses(Known(buffer));
    command.WritesAnywhere();  // Its SVM commands are not followed.
    if (targets.size() > 1) command.TellsOutside();
    for (const objects::Hold& object : held) {
      if (object->type() != Type::kQueue) command.Uses(object.get());
    }
    return CL_SUCCESS;
  };
  cl_int status = CL_SUCCESS;
  Submit(call, targets.empty() ? nullptr : targets.front(), false, prepare,
         status, queue_count, queues, buffer, wait_count, wait_list, event);
  for (std::size_t i = 1; status == CL_SUCCESS && i < targets.size(); ++i) {
    objects::Command(Known(targets[i]), {wait_list, wait_count}, nullptr, false)
        .Commit(call.name);
  }
  return status;
}

}  // namespace clguard::api
