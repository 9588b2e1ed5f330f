// The player: the calls that make objects.

#include <algorithm>

#include "layer/tools/scripts/player/calls.h"
#include "layer/tools/scripts/player/pages.h"
#include "layer/tools/scripts/stand_in_kernel.h"

namespace clguard::scripts {

// Null if the memory object that the step makes needs none.
void* Calls::HostArray(StepIndex index) {
  const Step& step = script_.steps[index];
  if (!NeedsHostMemory(step[Option::kFlags])) return nullptr;
  const Model::State& made =
      model_.states()[step.made.value_or(kRootDevice).id];
  if (made.frees_array) {
    slots_[index].memory = slots_[index].host = objects_[made.self.id].array =
        MapPages(made.bytes);
  }
  return HostMemory(index, made.bytes);
}

void* Calls::Create(StepIndex index, cl_int& error) {
  const Step& step = script_.steps[index];
  const Object first = step.operands.empty() ? kRootDevice : step.operands[0];
  const Model::State& made = model_.states()[step.made.value_or(first).id];
  auto* const context = Get<cl_context>(first);
  const cl_mem_flags flags = step[Option::kFlags];
  switch (step.verb) {
    case Verb::kSubDevice:
      return CreateSubDevice(index, error);
    case Verb::kContext: {
      std::vector<cl_device_id> devices(made.parents.size());
      std::ranges::transform(made.parents, devices.begin(),
                             [&](Object it) { return Get<cl_device_id>(it); });
      return clCreateContext(nullptr, static_cast<cl_uint>(devices.size()),
                             devices.data(), nullptr, nullptr, &error);
    }
    case Verb::kQueue:
      return clCreateCommandQueue(
          context, Get<cl_device_id>(model_.notes()[index].implied), flags,
          &error);
    case Verb::kBuffer:
      return clCreateBuffer(context, flags, made.bytes, HostArray(index),
                            &error);
    case Verb::kSubBuffer: {
      const cl_buffer_region region = {step[Option::kOffset], made.bytes};
      return clCreateSubBuffer(Get<cl_mem>(first), 0,
                               CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
    }
    case Verb::kImage:
      return CreateImage(index, error);
    case Verb::kPipe:
      return clCreatePipe(context, 0, sizeof(cl_int), kWorkItems, nullptr,
                          &error);
    case Verb::kSampler:
      return clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP,
                             CL_FILTER_NEAREST, &error);
    case Verb::kSvm:
      return clSVMAlloc(context, CL_MEM_READ_WRITE, made.bytes, 0);
    case Verb::kProgram: {
      const char* source = kKernelSource;
      return clCreateProgramWithSource(context, 1, &source, nullptr, &error);
    }
    case Verb::kKernel:
      return CreateKernel(step, error);
    case Verb::kCommandBuffer: {
      auto* const queue = Get<cl_command_queue>(first);
      return command_buffers_.create(1, &queue, nullptr, &error);
    }
    default:
      return clCreateUserEvent(context, &error);
  }
}

void* Calls::CreateSubDevice(StepIndex index, cl_int& error) {
  const Step& step = script_.steps[index];
  auto* const parent =
      Get<cl_device_id>(step.operands.empty() ? kRootDevice : step.operands[0]);
  const cl_device_partition_property equally[] = {
      CL_DEVICE_PARTITION_EQUALLY,
      static_cast<cl_device_partition_property>(
          std::max<std::uint64_t>(step[Option::kUnits], 1)),
      0};
  cl_uint count = 0;
  error = clCreateSubDevices(parent, equally, 0, nullptr, &count);
  if (error != CL_SUCCESS || count == 0) return nullptr;
  std::vector<cl_device_id> parts(count);
  error = clCreateSubDevices(parent, equally, count, parts.data(), nullptr);
  for (cl_uint i = 1; i < count && error == CL_SUCCESS; ++i) {
    error = clReleaseDevice(parts[i]);
  }
  return parts[0];
}

void* Calls::CreateImage(StepIndex index, cl_int& error) {
  const Step& step = script_.steps[index];
  const Object first = step.operands[0];
  const Model::State& made = model_.states()[step.made.value_or(first).id];
  const cl_mem_flags flags = step[Option::kFlags];
  const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc shape{};
  shape.image_width = made.width;
  if (first.kind == Kind::kBuffer) {
    shape.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    shape.buffer = Get<cl_mem>(first);
  } else {
    shape.image_type = CL_MEM_OBJECT_IMAGE2D;
    shape.image_height = made.height();
  }
  return clCreateImage(Get<cl_context>(made.context), flags, &format, &shape,
                       HostArray(index), &error);
}

void* Calls::CreateKernel(const Step& step, cl_int& error) {
  const Object source = step.operands[0];
  if (source.kind == Kind::kKernel) {
    return clCloneKernel(Get<cl_kernel>(source), &error);
  }
  cl_kernel kernel =
      clCreateKernel(Get<cl_program>(source), kKernelName, &error);
  cl_mem none = nullptr;
  for (std::size_t i = 0; i < kArguments && error == CL_SUCCESS; ++i) {
    error = clSetKernelArg(kernel, ParameterOf(i), sizeof none, &none);
  }
  return kernel;
}

}  // namespace clguard::scripts
