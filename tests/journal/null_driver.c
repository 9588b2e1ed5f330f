/* A driver that does nothing, so that cost.c times only the layer. It has what
 * that program and the layer call. */

#include <CL/cl_icd.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static cl_icd_dispatch table;
static const cl_icd_dispatch* platform = &table;
static const cl_icd_dispatch* device = &table;

static cl_int succeed(void) { return CL_SUCCESS; }

static void* make(void) {
  const cl_icd_dispatch** object = malloc(64);
  *object = &table;
  return object;
}

static cl_int destroy(void* object) {
  free(object);
  return CL_SUCCESS;
}

static cl_int answer(const void* from, size_t size, void* to, size_t* length) {
  if (to != NULL) memcpy(to, from, size);
  if (length != NULL) *length = size;
  return CL_SUCCESS;
}

static cl_int describe(void* object, cl_uint name, size_t size, void* value,
                       size_t* length) {
  const cl_uint arguments = 2;
  const char* text = "OpenCL 1.2 cl_khr_icd";
  if (name == CL_KERNEL_NUM_ARGS) {
    return answer(&arguments, sizeof arguments, value, length);
  }
  if (object == &platform) return answer(text, strlen(text) + 1, value, length);
  if (value != NULL) memset(value, 0, size);
  return answer(NULL, 0, NULL, length);
}

static cl_int list_devices(void* of, cl_device_type type, cl_uint room,
                           void** devices, cl_uint* count) {
  if (devices != NULL) *devices = &device;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

static cl_int launch(void* queue, void* kernel, cl_uint dimensions,
                     void* offset, void* global, void* local, cl_uint count,
                     void* events, void** event) {
  if (event != NULL) *event = make();
  return CL_SUCCESS;
}

#define SET(slot, function) *(void**)&table.slot = (void*)(function)

static cl_int list_platforms(cl_uint room, void** platforms, cl_uint* count) {
  for (size_t i = 0; i < sizeof table / sizeof(void*); ++i) {
    ((void**)&table)[i] = (void*)succeed;
  }
  SET(clGetPlatformInfo, describe), SET(clGetDeviceInfo, describe);
  SET(clGetKernelInfo, describe), SET(clGetDeviceIDs, list_devices);
  SET(clCreateContext, make), SET(clCreateCommandQueue, make);
  SET(clCreateBuffer, make), SET(clCreateProgramWithSource, make);
  SET(clCreateKernel, make), SET(clCreateUserEvent, make);
  SET(clReleaseMemObject, destroy), SET(clReleaseEvent, destroy);
  SET(clEnqueueNDRangeKernel, launch);
  if (platforms != NULL) *platforms = &platform;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

__attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(
    const char* name) {
  if (strcmp(name, "clGetPlatformInfo") == 0) return (void*)describe;
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? (void*)list_platforms
                                                     : NULL;
}
