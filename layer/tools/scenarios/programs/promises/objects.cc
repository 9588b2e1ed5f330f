#include "layer/tools/scenarios/programs/promises/objects.h"

#include <utility>

#include "layer/tools/scenarios/programs/promises/store.h"

namespace clguard::scenarios {
namespace {

template <typename Handle, typename Query>
auto Family(cl_int(CL_API_CALL* retain)(Handle),
            cl_int(CL_API_CALL* release)(Handle), Query query,
            cl_uint count_name) {
  return [=](const std::string& name, const std::function<Handle()>& create) {
    return ObjectKind{.name = name,
                      .create = create,
                      .retain =
                          [=](void* it) {
                            CheckCall(retain(static_cast<Handle>(it)),
                                      ("retaining " + name).c_str());
                          },
                      .release =
                          [=](void* it) {
                            CheckCall(release(static_cast<Handle>(it)),
                                      ("releasing " + name).c_str());
                          },
                      .count =
                          [=](void* it) {
                            return Ask<cl_uint>(query, static_cast<Handle>(it),
                                                count_name);
                          },
                      .is_memory = std::is_same_v<Handle, cl_mem>,
                      .is_in_context = !std::is_same_v<Handle, cl_context> &&
                                       !std::is_same_v<Handle, cl_device_id>};
  };
}

Grid host_array;

cl_mem NewBufferWith(cl_mem_flags flags) {
  const bool takes_array =
      (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)) != 0;
  return CREATE(clCreateBuffer, rig.context, flags, sizeof host_array,
                takes_array ? host_array.data() : nullptr);
}

cl_mem NewOrphanedSubBuffer() {
  cl_mem parent = NewBufferWith(CL_MEM_COPY_HOST_PTR);
  const cl_buffer_region region = {0, kBytes};
  cl_mem part = CREATE(clCreateSubBuffer, parent, 0,
                       CL_BUFFER_CREATE_TYPE_REGION, &region);
  CHECK(clReleaseMemObject(parent));
  return part;
}

bool HasPipes() {
  if (!HasVersion(300)) return HasVersion(200);
  return AskDevice<cl_bool>(CL_DEVICE_PIPE_SUPPORT) != CL_FALSE;
}

void AddMemoryKinds(std::vector<ObjectKind>& kinds) {
  const auto memory = Family(clRetainMemObject, clReleaseMemObject,
                             clGetMemObjectInfo, CL_MEM_REFERENCE_COUNT);
  for (const auto& [name, flags] :
       {std::pair<const char*, cl_mem_flags>("a buffer", CL_MEM_READ_WRITE),
        {"a CL_MEM_COPY_HOST_PTR buffer", CL_MEM_COPY_HOST_PTR},
        {"a CL_MEM_USE_HOST_PTR buffer", CL_MEM_USE_HOST_PTR},
        {"a CL_MEM_ALLOC_HOST_PTR buffer", CL_MEM_ALLOC_HOST_PTR}}) {
    kinds.push_back(memory(name, std::bind_front(NewBufferWith, flags)));
  }
  if (HasVersion(300)) {
    kinds.push_back(memory("a buffer with properties", [] {
      const cl_mem_properties none = 0;
      return CREATE(clCreateBufferWithProperties, rig.context, &none, 0,
                    sizeof host_array, nullptr);
    }));
  }
  kinds.push_back(memory("a sub-buffer", NewOrphanedSubBuffer));
  if (HasImages()) {
    kinds.push_back(memory("an image", [] {
      return CREATE(clCreateImage2D, rig.context, CL_MEM_COPY_HOST_PTR,
                    &kImageFormat, 8, 8, 0, host_array.data());
    }));
    kinds.push_back(memory("an image from clCreateImage", [] {
      cl_image_desc shape = {};
      shape.image_type = CL_MEM_OBJECT_IMAGE2D;
      shape.image_width = shape.image_height = 8;
      return CREATE(clCreateImage, rig.context, CL_MEM_READ_WRITE,
                    &kImageFormat, &shape, nullptr);
    }));
  }
  if (HasPipes()) {
    kinds.push_back(memory("a pipe", [] {
      return CREATE(clCreatePipe, rig.context, 0, 4, 16, nullptr);
    }));
  }
}

cl_event NewSetUserEvent(cl_int status) {
  cl_event event = rig.NewUserEvent();
  CHECK(clSetUserEventStatus(event, status));
  return event;
}

}  // namespace

std::vector<ObjectKind> ObjectKinds() {
  std::vector<ObjectKind> kinds;
  AddMemoryKinds(kinds);
  const auto queue = Family(clRetainCommandQueue, clReleaseCommandQueue,
                            clGetCommandQueueInfo, CL_QUEUE_REFERENCE_COUNT);
  kinds.push_back(queue("a queue", [] { return rig.NewQueue(); }));
  if (HasOutOfOrderQueues()) {
    kinds.push_back(queue("an out-of-order queue", NewOutOfOrderQueue));
  }
  if (HasVersion(200)) {
    kinds.push_back(queue("a queue with properties", [] {
      const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES,
                                                CL_QUEUE_PROFILING_ENABLE, 0};
      return CREATE(clCreateCommandQueueWithProperties, rig.context, rig.device,
                    properties);
    }));
  }
  const auto sampler = Family(clRetainSampler, clReleaseSampler,
                              clGetSamplerInfo, CL_SAMPLER_REFERENCE_COUNT);
  if (HasImages()) {
    kinds.push_back(sampler("a sampler", [] { return rig.NewSampler(); }));
  }
  if (HasImages() && HasVersion(200)) {
    kinds.push_back(sampler("a sampler with properties", [] {
      const cl_sampler_properties properties[] = {CL_SAMPLER_FILTER_MODE,
                                                  CL_FILTER_NEAREST, 0};
      return CREATE(clCreateSamplerWithProperties, rig.context, properties);
    }));
  }
  kinds.push_back(Family(clRetainProgram, clReleaseProgram, clGetProgramInfo,
                         CL_PROGRAM_REFERENCE_COUNT)(
      "a program", [] { return rig.NewProgram(); }));
  const auto kernel = Family(clRetainKernel, clReleaseKernel, clGetKernelInfo,
                             CL_KERNEL_REFERENCE_COUNT);
  const auto new_kernel = [] {
    cl_kernel created = CREATE(clCreateKernel, rig.program, "fill");
    SetArgument(created, 1, 1);
    SetArgument(created, 1, 2);
    return created;
  };
  kinds.push_back(kernel("a kernel", new_kernel));
  if (HasVersion(210)) {
    kinds.push_back(kernel("a kernel's clone", [=] {
      cl_kernel original = new_kernel();
      cl_kernel clone = CREATE(clCloneKernel, original);
      CHECK(clReleaseKernel(original));
      return clone;
    }));
  }
  const auto event = Family(clRetainEvent, clReleaseEvent, clGetEventInfo,
                            CL_EVENT_REFERENCE_COUNT);
  kinds.push_back(
      event("a user event", [] { return NewSetUserEvent(CL_COMPLETE); }));
  kinds.push_back(
      event("a failed user event", [] { return NewSetUserEvent(-1); }));
  kinds.push_back(
      event("an unset user event", [] { return rig.NewUserEvent(); }));
  const auto context = Family(clRetainContext, clReleaseContext,
                              clGetContextInfo, CL_CONTEXT_REFERENCE_COUNT);
  kinds.push_back(context("a context", [] {
    return CREATE(clCreateContext, nullptr, 1, &rig.device, nullptr, nullptr);
  }));
  kinds.push_back(context("a context from a type", [] {
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM,
        AskDevice<cl_context_properties>(CL_DEVICE_PLATFORM), 0};
    return CREATE(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL,
                  nullptr, nullptr);
  }));
  if (CanPartition(rig.device)) {
    kinds.push_back(
        Family(clRetainDevice, clReleaseDevice, clGetDeviceInfo,
               CL_DEVICE_REFERENCE_COUNT)("a sub-device", NewSubDevice));
  }
  return kinds;
}

}  // namespace clguard::scenarios
