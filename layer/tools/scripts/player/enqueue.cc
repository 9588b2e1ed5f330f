// The player: the calls that enqueue commands, or record them.

#include <algorithm>

#include "layer/tools/scripts/player/calls.h"
#include "layer/tools/scripts/stand_in_kernel.h"

namespace clguard::scripts {

cl_kernel Calls::PreparedKernel(StepIndex index) const {
  const Step& step = script_.steps[index];
  const std::uint32_t value = model_.notes()[index].value;
  auto* const kernel = Get<cl_kernel>(step.operands[1]);
  const cl_int rounds = RoundsFor(step[Option::kMicroseconds], pace_.speed);
  clSetKernelArg(kernel, kValueParameter, sizeof value, &value);
  clSetKernelArg(kernel, kRoundsParameter, sizeof rounds, &rounds);
  return kernel;
}

cl_int Calls::Record(StepIndex index) const {
  return command_buffers_.record(Get<void*>(script_.steps[index].operands[0]),
                                 nullptr, nullptr, PreparedKernel(index), 1,
                                 nullptr, &kWorkItems, nullptr, 0, nullptr,
                                 nullptr, nullptr);
}

cl_int Calls::Enqueue(StepIndex index) {
  const Step& step = script_.steps[index];
  const Note& note = model_.notes()[index];
  auto* const queue = Get<cl_command_queue>(step.operands[0]);
  std::vector<cl_event> after(step.after.size());
  std::ranges::transform(step.after, after.begin(),
                         [&](Object it) { return Get<cl_event>(it); });
  // Adds the parameters that all commands start and end with.
  const auto enqueue = [&](auto function, auto... arguments) {
    cl_event event = nullptr;
    const cl_int status = function(
        queue, arguments..., static_cast<cl_uint>(after.size()),
        after.empty() ? nullptr : after.data(), step.made ? &event : nullptr);
    if (step.made && status == CL_SUCCESS) {
      objects_[step.made->id].handle = event;
    }
    return status;
  };
  const Object target = step.operands.back();
  auto* const memory = Get<cl_mem>(target);
  const Region& region = note.region;
  void* const svm =
      target.kind == Kind::kSvm ? Get<char*>(target) + region.offset : nullptr;
  const cl_bool blocking = step.Waits() ? CL_TRUE : CL_FALSE;
  const bool is_rectangle = step[Option::kRows] != 0;
  const std::size_t zero = 0;
  const std::size_t bytes = region.bytes();
  const std::size_t offset = region.offset;
  const std::size_t pitch = region.pitch;
  const std::size_t start[3] = {};
  const std::size_t origin[3] = {offset, 0, 0};
  const std::size_t extent[3] = {region.row_bytes, region.rows, 1};
  const auto fill = [&](void* host, std::uint32_t value) {
    std::fill_n(static_cast<cl_uint*>(host), bytes / sizeof value, value);
  };
  switch (step.verb) {
    case Verb::kLaunch:
      return enqueue(clEnqueueNDRangeKernel, PreparedKernel(index), 1U, nullptr,
                     &kWorkItems, nullptr);
    case Verb::kRun:
      return enqueue([&](cl_command_queue runner, auto... waits) {
        const bool is_own = step.operands[0] == note.implied;
        return command_buffers_.run(is_own ? 0 : 1, is_own ? nullptr : &runner,
                                    Get<void*>(target), waits...);
      });
    case Verb::kWrite:
    case Verb::kRead: {
      const bool reads = step.verb == Verb::kRead;
      void* const host = HostMemory(index, bytes);
      if (note.value != 0 || !note.expected.empty()) fill(host, note.value);
      const auto transfer = [&](auto read, auto write, auto... where) {
        return reads ? enqueue(read, memory, blocking, where..., host)
                     : enqueue(write, memory, blocking, where..., host);
      };
      if (svm != nullptr) {
        return enqueue(clEnqueueSVMMemcpy, blocking, reads ? host : svm,
                       reads ? svm : host, bytes);
      }
      if (target.kind == Kind::kImage) {
        const std::size_t corner[3] = {step[Option::kX], step[Option::kY], 0};
        const std::size_t pixels[3] = {extent[0] / kPixelBytes, extent[1], 1};
        return transfer(clEnqueueReadImage, clEnqueueWriteImage, corner, pixels,
                        zero, zero);
      }
      return is_rectangle
                 ? transfer(clEnqueueReadBufferRect, clEnqueueWriteBufferRect,
                            origin, start, extent, pitch, zero, zero, zero)
                 : transfer(clEnqueueReadBuffer, clEnqueueWriteBuffer, offset,
                            bytes);
    }
    case Verb::kFill:
      return svm != nullptr ? enqueue(clEnqueueSVMMemFill, svm, &note.value,
                                      PatternBytes(region), bytes)
                            : enqueue(clEnqueueFillBuffer, memory, &note.value,
                                      PatternBytes(region), offset, bytes);
    case Verb::kCopy: {
      auto* const source = Get<cl_mem>(step.operands[1]);
      const std::size_t to[3] = {note.target.offset, 0, 0};
      return is_rectangle
                 ? enqueue(clEnqueueCopyBufferRect, source, memory, origin, to,
                           extent, pitch, zero, note.target.pitch, zero)
                 : enqueue(clEnqueueCopyBuffer, source, memory, offset, to[0],
                           bytes);
    }
    case Verb::kMap:
      return enqueue([&](cl_command_queue, auto... waits) {
        cl_int error = CL_SUCCESS;
        slots_[index].host =
            clEnqueueMapBuffer(queue, memory, blocking, MapFlags(step), offset,
                               bytes, waits..., &error);
        return error;
      });
    case Verb::kUnmap: {
      void* const mapped =
          note.map != kNoStep ? slots_[note.map].host : nullptr;
      if (mapped != nullptr && note.value != 0) fill(mapped, note.value);
      return enqueue(clEnqueueUnmapMemObject, memory, mapped);
    }
    case Verb::kMarker:
      return enqueue(clEnqueueMarkerWithWaitList);
    default:
      return enqueue(clEnqueueBarrierWithWaitList);
  }
}

}  // namespace clguard::scripts
