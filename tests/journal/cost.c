/* What the journal adds to single calls: journal_cost FILE. It is no test.
 * Rounds with the journal and without take turns, and the fastest batch of each
 * counts. */

#include <CL/cl.h>
#include <stdio.h>
#include <time.h>

#include "clguard/clguard.h"

enum { kRounds = 10, kBatches = 200, kBatch = 100 };

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;

static void retain_release(void) {
  clRetainMemObject(buffer);
  clReleaseMemObject(buffer);
}

static void set_arguments(void) {
  const cl_int number = 1;
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof number, &number);
}

static void make_buffer(void) {
  clReleaseMemObject(clCreateBuffer(context, 0, 64, NULL, NULL));
}

static void make_user_event(void) {
  cl_event event = clCreateUserEvent(context, NULL);
  clSetUserEventStatus(event, CL_COMPLETE);
  clReleaseEvent(event);
}

static void launch_with(cl_event* event) {
  const size_t one = 1;
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, event);
}

static void launch(void) { launch_with(NULL); }

static void launch_with_event(void) {
  cl_event event;
  launch_with(&event);
  clReleaseEvent(event);
}

static void finish(void) { clFinish(queue); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void time_batches(void (*work)(void), double* fastest) {
  for (int batch = 0; batch < kBatches; ++batch) {
    const double start = now();
    for (int i = 0; i < kBatch; ++i) work();
    const double each = (now() - start) / kBatch;
    if (each < *fastest) *fastest = each;
    finish();
  }
}

int main(int count, char** words) {
  static const struct {
    const char* name;
    void (*work)(void);
    int calls;
  } cases[] = {{"retain, release", retain_release, 2},
               {"set two arguments", set_arguments, 2},
               {"create, release a buffer", make_buffer, 2},
               {"create, set, release a user event", make_user_event, 3},
               {"launch", launch, 1},
               {"launch, release its event", launch_with_event, 2},
               {"finish an idle queue", finish, 1}};
  const char* source = "kernel void k(global int* a, int b) {}";
  cl_platform_id platform;
  cl_device_id device;
  if (count != 2 || clguard_enable() != CLGUARD_OK) return 2;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, 0, NULL);
  if (clBuildProgram(program, 0, NULL, "", NULL, NULL) != CL_SUCCESS) return 1;
  kernel = clCreateKernel(program, "k", NULL);
  set_arguments();

  printf("%-36s%10s%10s\n", "ns a call", "without", "added");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    double fastest[2] = {1e9, 1e9};
    for (int round = 0; round < 2 * kRounds; ++round) {
      remove(words[1]);
      clguard_set_option("journal", round % 2 != 0 ? words[1] : "off");
      time_batches(cases[i].work, &fastest[round % 2]);
    }
    printf("%-36s%10.1f%10.1f\n", cases[i].name, fastest[0] / cases[i].calls,
           (fastest[1] - fastest[0]) / cases[i].calls);
  }
  return 0;
}
