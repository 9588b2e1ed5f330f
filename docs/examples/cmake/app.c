/* A program that bundles clguard, and has a bug for it to absorb. */

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <clguard/clguard.h>
#include <stdio.h>

static void log_finding(const char* kind, const char* message, void* log) {
  fprintf(log, "finding [%s] %s\n", kind, message);
}

int main(void) {
  clguard_set_option("log", "off");
  clguard_set_finding_callback(log_finding, stdout);
  if (clguard_enable() == CLGUARD_OK) {
    printf("guarded by clguard %s\n", clguard_version());
  } else {
    fprintf(stderr, "running unguarded: %s\n", clguard_last_error());
  }

  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) !=
          CL_SUCCESS) {
    fprintf(stderr, "no OpenCL device\n");
    return 1;
  }
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
  clReleaseMemObject(buffer);
  clReleaseMemObject(buffer); /* The bug. */
  clReleaseContext(context);

  printf("live objects: %lld\n", (long long)clguard_live_count(NULL));
  return 0;
}
