/* The least of a cl_khr_icd 2.0 driver. With ICD2_TABLE=tags its table has
 * nothing for older loaders. It aborts on a surplus release, and can also serve
 * as the OpenCL library itself. */

#include <CL/cl_icd.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

/* If the program has this, it is called when the platform's name is asked. */
EXPORT __attribute__((weak)) void on_name_query(void);

struct object {
  cl_icd_dispatch* table;
  void* loaders_data;
  int released;
};

static cl_icd_dispatch table;
static struct object platform = {&table, NULL, 0}, device = {&table, NULL, 0};

static void* make(void* parent, cl_int* status) {
  struct object* made = malloc(sizeof *made);
  *made = *(struct object*)parent;
  if (status != NULL) *status = CL_SUCCESS;
  return made;
}

static cl_int release(struct object* object) {
  if (object->released++) abort();
  free(object);
  return CL_SUCCESS;
}

static cl_int list(void* item, void** items, cl_uint* count) {
  if (items != NULL) *items = item;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

static cl_int get_platforms(cl_uint, void** items, cl_uint* count) {
  return list(&platform, items, count);
}

static cl_int get_devices(void*, cl_device_type, cl_uint, void** items,
                          cl_uint* count) {
  return list(&device, items, count);
}

static cl_int get_info(void*, cl_uint name, size_t, void* value, size_t* size) {
  if (name == CL_PLATFORM_NAME && on_name_query != NULL) on_name_query();
  const char* text = name == CL_PLATFORM_VERSION      ? "OpenCL 3.0"
                     : name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd"
                                                      : "Least";
  if (value != NULL) memcpy(value, text, strlen(text) + 1);
  if (size != NULL) *size = strlen(text) + 1;
  return CL_SUCCESS;
}

static void* make_context(void*, cl_uint, void** devices, void*, void*,
                          cl_int* status) {
  return make(*devices, status);
}

static void* make_buffer(void* context, cl_mem_flags, size_t, void*,
                         cl_int* status) {
  return make(context, status);
}

static cl_int refuse(void) { return CL_INVALID_VALUE; }

static cl_int suggest(void*, void*, cl_uint, void*, void*, size_t* size) {
  *size = 31;
  return CL_SUCCESS;
}

#define FUNCTIONS(X)               \
  X(clGetPlatformInfo, get_info)   \
  X(clGetDeviceIDs, get_devices)   \
  X(clGetDeviceInfo, refuse)       \
  X(clCreateContext, make_context) \
  X(clGetContextInfo, refuse)      \
  X(clReleaseContext, release)     \
  X(clCreateBuffer, make_buffer)   \
  X(clGetMemObjectInfo, refuse)    \
  X(clReleaseMemObject, release)   \
  X(clFinish, refuse)

static void* find_for(void*, const char* name) {
#define FIND(call, function) \
  if (strcmp(name, #call) == 0) return (void*)(function);
  FUNCTIONS(FIND)
  return NULL;
}

static cl_int set_loaders_data(void*, void* data) {
  platform.loaders_data = device.loaders_data = data;
  return CL_SUCCESS;
}

static void* find(const char* name) {
  FIND(clGetPlatformInfo, get_info)
  FIND(clIcdGetPlatformIDsKHR, get_platforms)
  FIND(clIcdGetFunctionAddressForPlatformKHR, find_for)
  FIND(clIcdSetPlatformDispatchDataKHR, set_loaders_data)
  return NULL;
}

__attribute__((constructor)) static void fill_table(void) {
  const char* const choice = getenv("ICD2_TABLE");
  if (choice == NULL || strcmp(choice, "tags") != 0) {
#define FILL(call, function) table.call = (void*)(function);
    FUNCTIONS(FILL)
  }
  table.clGetPlatformIDs = (void*)(uintptr_t)0x4F50454E434C3331;
  table.clUnloadCompiler = (void*)(uintptr_t)0x4F50454E434C3331;
}

/* Under other names in C, because the header declares these. */
#define ALIAS(call, function)                                \
  EXPORT __typeof__(function) exported_##call __asm__(#call) \
      __attribute__((alias(#function)));
FUNCTIONS(ALIAS)
ALIAS(clGetPlatformIDs, get_platforms)
ALIAS(clGetExtensionFunctionAddress, find)
ALIAS(clGetKernelSuggestedLocalWorkSize, suggest)
