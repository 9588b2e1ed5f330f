/* A driver that does its work on another, through the loader. It has only
 * contexts. With LOOKS_UP it finds the loader's functions by name. */

#include <CL/cl_icd.h>
#include <dlfcn.h>

#include "tests/process/host.h"

#if defined(LOOKS_UP)
#define BELOW(name) \
  ((__typeof__(&(name)))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))
#else
#define BELOW(name) name
#endif

typedef struct {
  cl_icd_dispatch* table;
} Object;

static cl_icd_dispatch table;
static Object own_platform = {&table}, own_device = {&table},
              own_context = {&table};
static cl_context context;
static cl_command_queue queue;
static int ended;

static void FinishWork(void) {
  ended = 1;
  OK(BELOW(clFinish)(queue));
  OK(BELOW(clReleaseCommandQueue)(queue));
  OK(BELOW(clReleaseContext)(context));
  puts("client's exit handler");
}

__attribute__((destructor)) static void End(void) {
#if !defined(LOOKS_UP)
  cl_uint count = 0;
  OK(clGetPlatformIDs(0, NULL, &count));
#endif
  puts("client's destructor");
}

static cl_int Reply(const void* answer, size_t size, void* value,
                    size_t* size_out) {
  MUST(!ended);
  if (value != NULL) memcpy(value, answer, size);
  if (size_out != NULL) *size_out = size;
  return CL_SUCCESS;
}

static cl_int CL_API_CALL PlatformInfo(cl_platform_id platform,
                                       cl_platform_info name, size_t size,
                                       void* value, size_t* size_out) {
  (void)platform, (void)size;
  const char* text = name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd"
                     : name == CL_PLATFORM_VERSION  ? "OpenCL 1.2 client"
                                                    : "Client";
  return Reply(text, strlen(text) + 1, value, size_out);
}

static cl_int CL_API_CALL DeviceInfo(cl_device_id device, cl_device_info name,
                                     size_t size, void* value,
                                     size_t* size_out) {
  (void)device, (void)size;
  const void* platform = &own_platform;
  if (name != CL_DEVICE_PLATFORM) return CL_INVALID_VALUE;
  return Reply(&platform, sizeof platform, value, size_out);
}

static cl_int CL_API_CALL Platforms(cl_uint size, cl_platform_id* platforms,
                                    cl_uint* count) {
  if (size != 0) *platforms = (cl_platform_id)&own_platform;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

static cl_int CL_API_CALL Devices(cl_platform_id platform, cl_device_type type,
                                  cl_uint size, cl_device_id* devices,
                                  cl_uint* count) {
  (void)platform, (void)type;
  if (size != 0) *devices = (cl_device_id)&own_device;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

static cl_context CL_API_CALL
NewContext(const cl_context_properties* properties, cl_uint count,
           const cl_device_id* devices,
           void(CL_CALLBACK* notify)(const char*, const void*, size_t, void*),
           void* data, cl_int* status) {
  (void)properties, (void)count, (void)devices;
  cl_platform_id platforms[2];
  cl_device_id device = NULL;
  OK(BELOW(clGetPlatformIDs)(2, platforms, NULL));
  OK(BELOW(clGetDeviceIDs)(platforms[(void*)platforms[0] == &own_platform],
                           CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = BELOW(clCreateContext)(NULL, 1, &device, notify, data, status);
  queue = BELOW(clCreateCommandQueue)(context, device, 0, NULL);
  /* It leaves this one to the OS, which is not the program's fault. */
  MUST(BELOW(clCreateBuffer)(context, 0, 64, NULL, NULL));
  atexit(FinishWork);
  return (cl_context)&own_context;
}

static cl_int CL_API_CALL ReleaseContext(cl_context released) {
  MUST((void*)released == &own_context && !ended);
  return BELOW(clFinish)(queue);
}

EXPORT void* CL_API_CALL clGetExtensionFunctionAddress(const char* name) {
  table.clGetPlatformInfo = PlatformInfo;
  table.clGetDeviceIDs = Devices;
  table.clGetDeviceInfo = DeviceInfo;
  table.clCreateContext = NewContext;
  table.clReleaseContext = ReleaseContext;
  if (Is(name, "clGetPlatformInfo")) return (void*)PlatformInfo;
  return Is(name, "clIcdGetPlatformIDsKHR") ? (void*)Platforms : NULL;
}
