// A library whose constructor uses OpenCL, as far as the variable EARLY says.

#include <CL/cl.h>

#include <cstdlib>
#include <cstring>

namespace {

const cl_int kStatus = [] {
  const char* const wanted = std::getenv("EARLY");
  cl_platform_id platform = nullptr;
  cl_int status = clGetPlatformIDs(1, &platform, nullptr);
  cl_device_id device = nullptr;
  if (std::strcmp(wanted, "devices") == 0) {
    status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  } else if (std::strcmp(wanted, "context") == 0) {
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform),
        0};
    cl_context context = clCreateContextFromType(properties, CL_DEVICE_TYPE_ALL,
                                                 nullptr, nullptr, &status);
    clReleaseContext(context);
    clReleaseContext(context);
  }
  return status;
}();

}  // namespace

extern "C" __declspec(dllexport) int EarlyStatus() { return kStatus; }
