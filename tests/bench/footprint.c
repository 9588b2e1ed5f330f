/* One process for processes.py to measure: footprint LEAKED CYCLES
 *
 * Prints the time of the first OpenCL call, the heap that LEAKED live buffers
 * take, the heap's growth over the last nine tenths of CYCLES creations and
 * releases, and the clock as main returns. */

#include <CL/cl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double Heap(void) {
  const struct mallinfo2 heap = mallinfo2();
  return (double)(heap.uordblks + heap.hblkhd);
}

static cl_mem NewBuffer(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
  if (buffer == NULL) exit(1);
  return buffer;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long leaked = strtol(argv[1], NULL, 10);
  const long cycles = strtol(argv[2], NULL, 10);

  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  const double start = Now();
  clGetPlatformIDs(1, &platform, NULL);
  const double first_call = Now() - start;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  if (context == NULL) return 1;

  const double empty = Heap();
  for (long i = 0; i < leaked; ++i) NewBuffer(context);
  const double live = Heap() - empty;

  double warm = Heap();
  for (long i = 0; i < cycles; ++i) {
    clReleaseMemObject(NewBuffer(context));
    if (i == cycles / 10) warm = Heap();
  }
  const double growth = Heap() - warm;

  clReleaseContext(context);
  printf("%f %f %f %f\n", first_call, live, growth, Now());
  return 0;
}
