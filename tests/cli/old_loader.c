/* A libOpenCL.so.1 that knows nothing of layers. It has one platform, on which
 * every call fails. */

#define EXPORT __attribute__((visibility("default")))

EXPORT void* clGetExtensionFunctionAddress(void) { return 0; }

EXPORT int clGetPlatformIDs(unsigned size, void** platforms, unsigned* count) {
  static int platform;
  if (size > 0) *platforms = &platform;
  if (count != 0) *count = 1;
  return 0;
}

EXPORT int clGetPlatformInfo(void) { return -1; }

/* The rest of what the tests' programs link. */
#define FAILS(name) \
  EXPORT int name(void) __attribute__((alias("clGetPlatformInfo")))
FAILS(clBuildProgram);
FAILS(clCreateBuffer);
FAILS(clCreateCommandQueue);
FAILS(clCreateContext);
FAILS(clCreateKernel);
FAILS(clCreateProgramWithSource);
FAILS(clEnqueueReadBuffer);
FAILS(clEnqueueTask);
FAILS(clGetDeviceIDs);
FAILS(clReleaseCommandQueue);
FAILS(clReleaseContext);
FAILS(clReleaseKernel);
FAILS(clReleaseMemObject);
FAILS(clReleaseProgram);
FAILS(clSetKernelArg);
