/* A libOpenCL.so.1 that knows nothing of layers, and finds no platform. */

#define EXPORT __attribute__((visibility("default")))

EXPORT void* clGetExtensionFunctionAddress(void) { return 0; }
EXPORT int clGetPlatformIDs(void) { return -1001; }

/* The rest of what the tests' programs link. */
#define FAILS(name) \
  EXPORT int name(void) __attribute__((alias("clGetPlatformIDs")))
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
