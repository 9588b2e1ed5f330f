#include "layer/api/enqueue_rules.h"

#include <cstring>
#include <vector>

#include "layer/api/callbacks.h"
#include "layer/checks/call.h"
#include "layer/objects/sites.h"
#include "layer/report/log.h"
#include "layer/shutdown/await_queue.h"

namespace clguard::api {
namespace {

// A native kernel gets only a copy of its argument block, so the callback's
// number travels in front of that. This size keeps the block's alignment.
constexpr std::size_t kHeaderSize = 128;

struct Header {
  timeline::CallbackId id;
  bool has_block;
};

void CL_CALLBACK RunNativeKernel(void* copy) {
  Header header{};
  std::memcpy(&header, copy, sizeof header);
  RunCallback(reinterpret_cast<void*>(header.id), CL_QUEUED,
              [&](const Callback& kernel) {
                reinterpret_cast<NativeKernel>(kernel.function)(
                    header.has_block ? static_cast<char*>(copy) + kHeaderSize
                                     : nullptr);
              });
}

}  // namespace

void NoteSite(timeline::Point command, const char* call, cl_kernel kernel) {
  checks::Call::NoteSubmitted(command);
  timeline::Queue* const queue = timeline::QueueOf(command);
  if (queue == nullptr || queue->last_result() != command.number() ||
      timeline::HasEnded(command)) {
    return;
  }
  report::IgnoringOom([&] {
    const objects::Record* const record = objects::Known(kernel);
    timeline::Queue::Site site{command, call, record ? KernelName(*record) : "",
                               report::CaptureStack()};
    const platform::Guard guard(platform::locks::sites);
    std::swap(queue->last_site, site);
  });
}

void FinishTransfer(cl_command_queue queue) {
  if (timeline::Queue* lane = timeline::QueueOf(objects::Known(queue))) {
    if (shutdown::AwaitQueue(*lane)) shutdown::AfterWait();
  }
}

cl_int LaunchNative::Run(
    Call<cl_int, cl_command_queue, NativeKernel, void*, std::size_t, cl_uint,
         const cl_mem*, const void**, cl_uint, const cl_event*, cl_event*>
        call,
    cl_command_queue queue, NativeKernel function, void* block,
    std::size_t size, cl_uint mem_count, const cl_mem* mems,
    const void** mem_places, cl_uint wait_count, const cl_event* wait_list,
    cl_event* event) {
  // The driver must see invalid arguments as they are.
  const bool valid = (block != nullptr) == (size != 0) &&
                     (mem_count != 0) == (mem_places != nullptr) &&
                     (block != nullptr || mem_count == 0);
  std::vector<char> framed;
  std::vector<const void*> places;
  timeline::CallbackId id = 0;
  if (valid && report::IgnoringOom([&] {
        framed.resize(kHeaderSize + size);
        places.reserve(mem_count);
      })) {
    id = AddCallback(call.name, Trigger::kCommand, nullptr,
                     reinterpret_cast<void*>(function), nullptr);
  }
  const std::span bytes(static_cast<const char*>(block), valid ? size : 0);
  if (id != 0) {
    const Header header{id, block != nullptr};
    std::memcpy(framed.data(), &header, sizeof header);
    char* const copy = framed.data() + kHeaderSize;
    std::copy_n(static_cast<const char*>(block), size, copy);
    for (const void* place : std::span(mem_places, mem_count)) {
      places.push_back(copy + (static_cast<const char*>(place) -
                               static_cast<const char*>(block)));
    }
    function = RunNativeKernel;
    block = framed.data();
    size = framed.size();
    if (mem_count != 0) mem_places = places.data();
  }
  const auto prepare = [&](timeline::Command& command) {
    command.HasResults();
    command.WritesAnywhere();
    // A block that has pointers is short.
    constexpr std::size_t kLongest = 32 * sizeof(void*);
    for (std::size_t end = sizeof(void*);
         end <= std::min(bytes.size(), kLongest); end += sizeof(void*)) {
      command.MayUse(SetArgument::AsHandle(&bytes[end - sizeof(void*)]), id);
    }
    return CL_SUCCESS;
  };
  platform::RearmExitWatch(platform::Rearm::kIfCheap);
  cl_int status = CL_SUCCESS;
  Submit(call, objects::Known(queue), false, prepare, status, queue, function,
         block, size, mem_count, mems, mem_places, wait_count, wait_list,
         event);
  AfterRegistering(id, status, queue);
  return status;
}

}  // namespace clguard::api
