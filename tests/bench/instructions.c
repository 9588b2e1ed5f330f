/* instructions ROUNDS: makes the calls of each case inside Counted(), for
 * callgrind. Unlike a time, the count does not depend on what else is running.
 */

#include <CL/cl.h>
#include <stdlib.h>

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;

static void RetainAndRelease(void) {
  clRetainMemObject(buffer);
  clReleaseMemObject(buffer);
}

static void CycleUserEvent(void) {
  clReleaseEvent(clCreateUserEvent(context, NULL));
}

static void CycleBuffer(void) {
  clReleaseMemObject(clCreateBuffer(context, 0, 64, NULL, NULL));
}

static void Launch(void) {
  const size_t one = 1;
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
}

static void WriteAndFinish(void) {
  static const int kValue = 7;
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof kValue, &kValue, 0,
                       NULL, NULL);
  clFinish(queue);
}

static void (*const kCases[])(void) = {RetainAndRelease, CycleUserEvent,
                                       CycleBuffer, Launch, WriteAndFinish};

__attribute__((noinline)) void Counted(void (*round)(void), long count) {
  for (long i = 0; i < count; ++i) round();
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
  const char* source = "kernel void k(global int* a) { *a = 1; }";
  cl_program program =
      clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  kernel = clCreateKernel(program, "k", NULL);
  if (clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer) != CL_SUCCESS)
    return 1;

  for (size_t i = 0; i < sizeof kCases / sizeof *kCases; ++i) {
    /* Past the blocks that the layer keeps. */
    for (int warm = 0; warm < 600; ++warm) kCases[i]();
    clFinish(queue);
    Counted(kCases[i], strtol(argv[1], NULL, 10));
    clFinish(queue);
  }
  return 0;
}
