/* A loader for the one driver in OCL_ICD_VENDORS. It asks that for each
 * function by name, and calls through no table. With ALOOF_DATA it gives the
 * driver data that is no table either. */

#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

static cl_platform_id platform;
static void* (*find_for)(cl_platform_id, const char*);

__attribute__((visibility("default"))) cl_int clGetPlatformIDs(
    cl_uint, cl_platform_id* platforms, cl_uint* count) {
  if (platform == NULL) {
    void* (*find)(const char*) =
        dlsym(dlopen(getenv("OCL_ICD_VENDORS"), RTLD_NOW),
              "clGetExtensionFunctionAddress");
    __typeof__(clGetPlatformIDs)* list = find("clIcdGetPlatformIDsKHR");
    list(1, &platform, NULL);
    find_for = find("clIcdGetFunctionAddressForPlatformKHR");
    static void* data[200] = {data, data};
    cl_int (*set)(cl_platform_id, void*) =
        find("clIcdSetPlatformDispatchDataKHR");
    if (getenv("ALOOF_DATA") != NULL) set(platform, data);
  }
  if (platforms != NULL) *platforms = platform;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

__attribute__((visibility("default"))) cl_int clGetDeviceIDs(
    cl_platform_id id, cl_device_type type, cl_uint size, cl_device_id* devices,
    cl_uint* count) {
  __typeof__(clGetDeviceIDs)* list = find_for(id, "clGetDeviceIDs");
  return list(id, type, size, devices, count);
}
