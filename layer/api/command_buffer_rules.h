// Command buffers. One holds the kernels and memory objects that its commands
// name, and remembers its queues and its kernels' arguments. Those lists are
// guarded by locks::queues.

#ifndef CLGUARD_LAYER_API_COMMAND_BUFFER_RULES_H_
#define CLGUARD_LAYER_API_COMMAND_BUFFER_RULES_H_

#include <array>
#include <span>

#include "layer/api/create_rules.h"

namespace clguard::api {

using objects::CommandBuffer;

void RegisterCommandBuffer(CommandBuffer buffer,
                           std::span<const cl_command_queue> queues);

struct CreateCommandBuffer : Plain {
  template <class... A>
  static auto Run(Call<CommandBuffer, A...> call, A... args) {
    const objects::BlockSearch search(Type::kCommandBuffer, nullptr);
    const auto buffer = CallWithRoom(call, args...);
    if (buffer != nullptr) {
      RegisterCommandBuffer(
          buffer, ArrayAt<kPositionOf<const cl_command_queue*, A...>>(args...));
    }
    return buffer;
  }
};

// Checks the handles, makes the call, and has the buffer hold them.
cl_int RecordCommand(const char* call, CommandBuffer buffer,
                     std::span<const void* const> handles, objects::Kind kind,
                     absl::FunctionRef<cl_int()> forward);

// Of the `count + 1` words after the queue, those that are memory objects.
std::span<const void* const> MemArguments(CommandBuffer buffer,
                                          std::span<const void* const> words);

// Version 0.9.5 of the extension put a `properties` parameter after the queue.
// The wrappers take the longer list as plain words, which suits both: a spare
// word does no harm where the caller cleans the stack.
template <std::size_t kMems>
struct RecordTransfer : Plain {
  static cl_int Run(auto call, CommandBuffer buffer, cl_command_queue queue,
                    auto... words) {
    const std::array all{words...};
    return RecordCommand(call.name, buffer,
                         MemArguments(buffer, std::span(all).first(kMems + 1)),
                         objects::Kind::kMem,
                         [&] { return call(buffer, queue, words...); });
  }
};

void RecordArguments(CommandBuffer buffer, const void* kernel);

struct RecordLaunch : Plain {
  static cl_int Run(auto call, auto... args) {
    const std::array kernel{At<3>(args...)};
    const cl_int status =
        RecordCommand(call.name, At<0>(args...), kernel, objects::Kind::kKernel,
                      [&] { return call(args...); });
    // With a handle to the command, the program may change them unseen.
    if (status == CL_SUCCESS && At<-1>(args...) == nullptr) {
      RecordArguments(At<0>(args...), kernel[0]);
    }
    return status;
  }
};

struct LaunchCommandBuffer : Plain {
  using Function = Call<cl_int, cl_uint, const cl_command_queue*, CommandBuffer,
                        cl_uint, const cl_event*, cl_event*>;
  static cl_int Run(Function call, cl_uint queue_count,
                    const cl_command_queue* queues, CommandBuffer buffer,
                    cl_uint wait_count, const cl_event* wait_list,
                    cl_event* event);
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_COMMAND_BUFFER_RULES_H_
