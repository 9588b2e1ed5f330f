// The parts of a C program that are the same for every script.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_C_PROGRAM_RUNTIME_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_C_PROGRAM_RUNTIME_H_

namespace clguard::scripts::c_program {

inline constexpr char kOpening[] = R"(// Build: cc -pthread THIS_FILE.c -lOpenCL
// Run:   ./a.out [PLATFORM [DEVICE]], by index. It exits with 0 if all is well.

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void require(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: failed: %s\n", line, what);
  _Exit(1);
}
#define REQUIRE(...) require(__VA_ARGS__, #__VA_ARGS__, __LINE__)
#define CHECK(...) REQUIRE((__VA_ARGS__) == CL_SUCCESS)
)";

inline constexpr char kMainOpening[] = R"(#ifdef __GLIBC__
  mallopt(M_PERTURB, 165);  // Overwrites freed memory, so that its use shows.
#endif
$0  cl_platform_id platforms[64] = {0};
  cl_device_id devices[64] = {0};
  CHECK(clGetPlatformIDs(64, platforms, NULL));
  cl_platform_id platform = platforms[argc > 1 ? atoi(argv[1]) & 63 : 0];
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 64, devices, NULL));
  device = devices[argc > 2 ? atoi(argv[2]) & 63 : 0];
)";

// The program gets a helper only if it names it.
struct Helper {
  const char* name;
  const char* code;
};

inline constexpr Helper kHelpers[] = {
    {"AWAIT(", R"(#define AWAIT(condition) \
  for (long waited = 0; !(condition); usleep(1000)) \
    require(++waited < PATIENCE_MS, #condition, __LINE__)
)"},
    {"host(", R"(static void* host(size_t bytes, cl_uint value) {
  char* block = calloc(bytes + 4096, 1);
  REQUIRE(block != NULL);
  cl_uint* items = (cl_uint*)(block + (4096 - (uintptr_t)block % 4096));
  for (size_t i = 0; value != 0 && i < bytes / 4; ++i) items[i] = value;
  return items;
}
)"},
    {"pages(", R"(static void* pages(size_t bytes) {
  void* array = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(array != MAP_FAILED);
  return array;
}
)"},
    {"put(", R"(static void put(cl_uint* items, size_t bytes, cl_uint value) {
  for (size_t i = 0; items != NULL && i < bytes / 4; ++i) items[i] = value;
}
)"},
    {"KHR(", R"(// Headers differ in whether they declare cl_khr_command_buffer.
static void* find(const char* name) {
  cl_platform_id platform = NULL;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
  void* function = clGetExtensionFunctionAddressForPlatform(platform, name);
  require(function != NULL, name, __LINE__);
  return function;
}
typedef void* (*CreateCommandBuffer)(cl_uint, cl_command_queue*, void*, cl_int*);
typedef cl_int (*RetainCommandBuffer)(void*), (*ReleaseCommandBuffer)(void*);
typedef cl_int (*FinalizeCommandBuffer)(void*);
typedef cl_int (*GetCommandBufferInfo)(void*, cl_uint, size_t, void*, size_t*);
typedef cl_int (*EnqueueCommandBuffer)(cl_uint, cl_command_queue*, void*, cl_uint, cl_event*, cl_event*);
typedef cl_int (*CommandNDRangeKernel)(void*, void*, void*, cl_kernel, cl_uint, size_t*, size_t*,
                                       size_t*, cl_uint, void*, void*, void*);
#define KHR(name) ((name)find("cl" #name "KHR"))
)"},
    {"opened",
     R"(static atomic_int opened;  // The last step that has begun to set a user event.
)"},
    {"holds(",
     R"(static int holds(const char* data, size_t bytes, cl_uint value) {
  const cl_uint* items = (const cl_uint*)data;
  for (size_t i = 0; i < bytes / 4; ++i) {
    if (items[i] != value) return 0;
  }
  return 1;
}
)"},
    {"sub_device(",
     R"(static cl_device_id sub_device(cl_device_id parent, int units) {
  cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, units, 0};
  cl_device_id parts[1024];
  cl_uint count = 0;
  CHECK(clCreateSubDevices(parent, equally, 0, NULL, &count));
  REQUIRE(count > 0 && count <= 1024);
  CHECK(clCreateSubDevices(parent, equally, count, parts, NULL));
  for (cl_uint i = 1; i < count; ++i) CHECK(clReleaseDevice(parts[i]));
  return parts[0];
}
)"},
    {"new_kernel(", R"(static cl_kernel new_kernel(cl_program program) {
  cl_kernel kernel = clCreateKernel(program, KERNEL_NAME, NULL);
  cl_mem none = NULL;
  for (cl_uint i = 0; kernel != NULL && i < PARAMETERS; ++i) {
    if (i != 1 && i != 2) clSetKernelArg(kernel, i, sizeof none, &none);
  }
  return kernel;
}
)"},
    {"status_of(", R"(static cl_int status_of(cl_event event) {
  cl_int status = -1;
  clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
  return status;
}
)"},
    {"returned[",
     R"(static atomic_int returned[64];  // Each thread's last step to have returned.
)"},
    {"wait_for(", R"(// Steps start in order, and this is the next.
static atomic_int turn = 1;
static void wait_for(atomic_int* counter, int step) {
  for (int spins = 0; *counter < step; ++spins) {
    if (spins < 100) sched_yield(); else usleep(50);
  }
}
)"},
    {"memory_kib(", R"(// A sanitizer's quarantine keeps freed memory resident.
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
static long usage(const char* format);
static long memory_kib(void) {
  if (!__sanitizer_get_current_allocated_bytes) return usage("VmRSS: %ld");
  return (long)(__sanitizer_get_current_allocated_bytes() >> 10);
}
)"},
    {"usage(", R"(static long usage(const char* format) {
  FILE* status = fopen("/proc/self/status", "r");
  REQUIRE(status != NULL);
  long value = 0;
  for (char line[256]; fgets(line, sizeof line, status);) sscanf(line, format, &value);
  fclose(status);
  return value;
}
)"},
};

inline constexpr char kRepeating[] = R"(  play();
  long threads = usage("Threads: %ld"), kib[3];
  for (int stretch = 0; stretch < 3; ++stretch) {
    for (int i = 0; i < (stretch == 0 ? $0 : 2 * $0); ++i) play();
    kib[stretch] = memory_kib();
  }
  REQUIRE(usage("Threads: %ld") - threads <= $1 + sysconf(_SC_NPROCESSORS_ONLN));
  REQUIRE(kib[1] - kib[0] < $2 || kib[2] - kib[1] < $2);
)";

}  // namespace clguard::scripts::c_program

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_C_PROGRAM_RUNTIME_H_
