// The functions of cl_khr_command_buffer that all of its versions share.
// OpenCL's headers differ in whether they declare them.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_COMMAND_BUFFERS_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_COMMAND_BUFFERS_H_

#include <CL/cl.h>

namespace clguard::scripts {

struct CommandBufferCalls {
  static constexpr cl_uint kReferenceCount = 0x1296;

  // Returns the name of one that is missing, or null.
  const char* Find(cl_device_id device) {
    cl_platform_id platform = nullptr;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform,
                    nullptr);
    const char* missing = nullptr;
    const auto find = [&]<class Function>(Function& function,
                                          const char* name) {
      function = reinterpret_cast<Function>(
          clGetExtensionFunctionAddressForPlatform(platform, name));
      if (function == nullptr) missing = name;
    };
    find(create, "clCreateCommandBufferKHR");
    find(retain, "clRetainCommandBufferKHR");
    find(release, "clReleaseCommandBufferKHR");
    find(query, "clGetCommandBufferInfoKHR");
    find(record, "clCommandNDRangeKernelKHR");
    find(finalize, "clFinalizeCommandBufferKHR");
    find(run, "clEnqueueCommandBufferKHR");
    return missing;
  }

  void*(CL_API_CALL* create)(cl_uint, const cl_command_queue*, const void*,
                             cl_int*) = nullptr;
  cl_int(CL_API_CALL* retain)(void*) = nullptr;
  cl_int(CL_API_CALL* release)(void*) = nullptr;
  cl_int(CL_API_CALL* query)(void*, cl_uint, size_t, void*, size_t*) = nullptr;
  cl_int(CL_API_CALL* record)(void*, cl_command_queue, const void*, cl_kernel,
                              cl_uint, const size_t*, const size_t*,
                              const size_t*, cl_uint, const cl_uint*, cl_uint*,
                              void*) = nullptr;
  cl_int(CL_API_CALL* finalize)(void*) = nullptr;
  cl_int(CL_API_CALL* run)(cl_uint, cl_command_queue*, void*, cl_uint,
                           const cl_event*, cl_event*) = nullptr;
};

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_COMMAND_BUFFERS_H_
