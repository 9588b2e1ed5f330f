/* The program that the tests run. Its first argument says what it does. */

#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int compute(cl_context context, cl_device_id device, cl_mem buffer) {
  const char* source = "kernel void answer(global int* out) { *out = 42; }";
  cl_program program =
      clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, "", NULL, NULL) != CL_SUCCESS) return -1;
  cl_kernel kernel = clCreateKernel(program, "answer", NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  int result = 0;
  clSetKernelArg(kernel, 0, sizeof(buffer), &buffer);
  clEnqueueTask(queue, kernel, 0, NULL, NULL);
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof(result), &result, 0,
                      NULL, NULL);
  clReleaseCommandQueue(queue);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  return result;
}

int main(int argc, char** argv) {
  const char* action = argc > 1 ? argv[1] : "";
  if (strcmp(action, "open") == 0 || strcmp(action, "open-deep") == 0) {
    const int deep = strcmp(action, "open") == 0 ? 0 : RTLD_DEEPBIND;
    puts(dlopen(argv[2], RTLD_NOW | deep) != NULL ? "opened" : dlerror());
    return 0;
  }

  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) {
    puts("no platform");
    return 0;
  }
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
  if (strcmp(action, "compute") == 0) {
    printf("result %d\n", compute(context, device, buffer));
  }
  if (strcmp(action, "leak") != 0) clReleaseMemObject(buffer);
  if (strcmp(action, "double-release") == 0) {
    printf("second release %d\n", clReleaseMemObject(buffer));
  }
  clReleaseContext(context);
  puts("done");
  return 0;
}
