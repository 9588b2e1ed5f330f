// commands plain|events|waits QUEUES LAUNCHES
//
// Launches a trivial kernel on each queue in turn. With `events` each launch
// waits for the one before, and with `waits` the host does. Prints the
// microseconds for a launch, and the heap's growth after the first tenth.

#include <CL/cl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kMostQueues = 10000, kBetweenWaits = 5000 };

static void Check(cl_int status) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "OpenCL error %d\n", status);
  exit(1);
}

static double Microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double HeapInUse(void) {
  const struct mallinfo2 heap = mallinfo2();
  return (double)(heap.uordblks + heap.hblkhd);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int chains = strcmp(argv[1], "events") == 0;
  const long period = strcmp(argv[1], "waits") == 0 ? 1 : kBetweenWaits;
  const long queue_count = strtol(argv[2], NULL, 10);
  const long launches = strtol(argv[3], NULL, 10);
  if (queue_count < 1 || queue_count > kMostQueues) return 2;

  cl_int status = CL_SUCCESS;
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  Check(clGetPlatformIDs(1, &platform, NULL));
  Check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  static cl_command_queue queues[kMostQueues];
  for (long i = 0; i < queue_count; ++i) {
    queues[i] = clCreateCommandQueue(context, device, 0, &status);
  }
  const char* source = "kernel void k(global int* a) { *a = 1; }";
  cl_program program =
      clCreateProgramWithSource(context, 1, &source, NULL, &status);
  Check(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "k", &status);
  cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, &status);
  Check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));

  double start = 0;
  double heap = 0;
  cl_event last = NULL;
  const size_t one = 1;
  // The first launch compiles.
  for (long i = 0; i <= launches; ++i) {
    cl_command_queue queue = queues[i % queue_count];
    cl_event before = last;
    Check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one,
                                 before != NULL, before ? &before : NULL,
                                 chains ? &last : NULL));
    if (before != NULL) Check(clReleaseEvent(before));
    if (chains) Check(clFlush(queue));
    if (i % period == 0) Check(clFinish(queue));
    if (i == 0) start = Microseconds();
    if (i == launches / 10) heap = HeapInUse();
  }
  printf("%f %f\n", (Microseconds() - start) / (double)launches,
         HeapInUse() - heap);
  return 0;
}
