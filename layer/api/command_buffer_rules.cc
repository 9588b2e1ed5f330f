#include "layer/api/command_buffer_rules.h"

#include <deque>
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
  ~CommandBufferDetails() override {
    for (Binding& binding : arguments) binding.Set(nullptr, nullptr);
    for (timeline::Queue* queue : queues) queue->keepers.Add(-1);
  }

  // Not held: on some drivers a queue's last release waits for its work.
  std::vector<timeline::Queue*> queues;
  std::deque<Binding> arguments;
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
      if (timeline::Queue* lane = timeline::QueueOf(Known(queue))) {
        details->queues.push_back(lane);
        lane->keepers.Add(1);
      }
    }
    const Record* first = nullptr;
    if (!details->queues.empty()) {
      const timeline::Queue& lane = *details->queues.front();
      first = Known(lane.handle());
      details->extension_version = ExtensionVersion(lane.device());
    }
    objects::Track(
        {.type = Type::kCommandBuffer,
         .key = buffer,
         .parent = first != nullptr ? first->parent() : nullptr,
         .details = std::move(details),
         .driver = first != nullptr ? first->driver() : std::uint8_t{0}});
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

void RecordArguments(CommandBuffer buffer, const void* kernel) {
  CommandBufferDetails* const details = DetailsOf(buffer);
  const Record* const record = Known(kernel, objects::Kind::kKernel);
  if (details == nullptr) return;
  for (cl_uint index = 0; const Binding* binding = BindingOf(record, index);
       ++index) {
    Record* const object = binding->Object();
    if (object == nullptr) continue;
    report::IgnoringOom([&] {
      const Guard guard(locks::queues);
      details->arguments.emplace_back().Set(object, binding->handle());
    });
  }
}

cl_int LaunchCommandBuffer::Run(Function call, cl_uint queue_count,
                                const cl_command_queue* queues,
                                CommandBuffer buffer, cl_uint wait_count,
                                const cl_event* wait_list, cl_event* event) {
  // Only a finalised buffer can run, so nothing is being recorded.
  const CommandBufferDetails* const details = DetailsOf(buffer);
  // With no list, it runs on the queues that it was recorded for.
  absl::InlinedVector<Record*, 2> targets;
  report::IgnoringOom([&] {
    for (cl_command_queue queue : ArrayAt<1>(queue_count, queues)) {
      targets.push_back(Known(queue));
    }
    if (queues != nullptr || details == nullptr) return;
    for (const timeline::Queue* queue : details->queues) {
      targets.push_back(Known(queue->handle()));
    }
  });
  const auto prepare = [&](timeline::Command& command) -> cl_int {
    command.HasResults();
    command.Uses(Known(buffer));
    command.WritesAnywhere();  // Its SVM commands are not followed.
    if (targets.size() > 1) command.TellsOutside();
    if (details == nullptr) return CL_SUCCESS;
    for (const objects::Hold& object : details->parents) {
      command.Uses(object.get());
    }
    for (const Binding& binding : details->arguments) {
      command.Uses(binding.Object());
    }
    return CL_SUCCESS;
  };
  cl_int status = CL_SUCCESS;
  Submit(call, targets.empty() ? nullptr : targets.front(), false, prepare,
         status, queue_count, queues, buffer, wait_count, wait_list, event);
  for (std::size_t i = 0; status == CL_SUCCESS && i < targets.size(); ++i) {
    if (i != 0) {
      timeline::Command command(targets[i], nullptr, false);
      command.Follows(ArrayAt<1>(wait_count, wait_list));
      command.AddsNoEvent();
      prepare(command);
      command.Begin();
      command.Commit(call.name);
    }
    // Nothing else will flush a released queue, or hear of its work's end.
    timeline::Queue* const lane = timeline::QueueOf(targets[i]);
    if (lane == nullptr || lane->IsOpen()) continue;
    lane->Close();
    lane->Flush();
    lane->NoteReleased();
  }
  return status;
}

}  // namespace clguard::api
