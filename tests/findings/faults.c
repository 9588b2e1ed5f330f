/* Faulty programs, chosen by the first argument. The tests find the lines that
 * findings should name by the marks in their comments. */

#define _GNU_SOURCE
#include <CL/cl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline)) static
#define INLINED __attribute__((always_inline)) static inline

static cl_context context;
static cl_command_queue queue;
static cl_device_id device;

static void start(void) {
  cl_platform_id platform;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) exit(3);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
}

OWN_FRAME cl_mem make(size_t size) {
  return clCreateBuffer(context, 0, size, NULL, NULL); /* @make */
}

INLINED void drop_inlined(cl_mem buffer) {
  clReleaseMemObject(buffer); /* @inlined */
}

OWN_FRAME void wrapper(cl_mem buffer) { drop_inlined(buffer); /* @wrapper */ }

OWN_FRAME void two_bugs(void) {
  cl_mem buffer = make(64);
  wrapper(buffer);
  wrapper(buffer); /* @first-bug */
  wrapper(buffer); /* @second-bug */
}

OWN_FRAME void borrow(cl_mem buffer) {
  clRetainMemObject(buffer);
  clReleaseMemObject(buffer);
}

OWN_FRAME void keep(cl_mem buffer) { clRetainMemObject(buffer); /* @keep */ }

OWN_FRAME void retains(void) {
  cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
  borrow(buffer);
  keep(buffer);
  borrow(buffer);
  clReleaseMemObject(buffer);
}

OWN_FRAME void launch(void) {
  const char* source =
      "kernel void slow_fill(global int* out, int value, int rounds) {}";
  const int rounds = 100000000;
  cl_program program =
      clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 0, NULL, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "slow_fill", NULL);
  cl_mem buffer = make(64);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof rounds, &rounds);
  clSetKernelArg(kernel, 2, sizeof rounds, &rounds);
  clEnqueueTask(queue, kernel, 0, NULL, NULL); /* @launch */
}

OWN_FRAME void events(int count, int release) {
  for (int i = 0; i < count; ++i) {
    cl_event event = clCreateUserEvent(context, NULL); /* @event */
    clSetUserEventStatus(event, CL_COMPLETE);
    if (release) clReleaseEvent(event);
  }
}

/* Each number below 2 ** depth gives another stack. */
OWN_FRAME void branch(cl_mem dead, int number, int depth) {
  if (depth == 0) {
    clReleaseMemObject(dead);
  } else if (number % 2 == 0) {
    branch(dead, number / 2, depth - 1);
  } else {
    branch(dead, (number - 1) / 2, depth - 1);
  }
}

OWN_FRAME void sites(int count) {
  cl_mem dead = make(64);
  clReleaseMemObject(dead);
  for (int i = 0; i < count; ++i) branch(dead, i, 14);
}

#define TWICE(statement) statement, statement

OWN_FRAME void unrolled(void) {
  cl_mem buffer = make(64);
  TWICE(clRetainMemObject(buffer));
}

/* Each has a stack of its own. */
OWN_FRAME void queue_at(int number, int depth) {
  if (depth == 0) {
    clCreateCommandQueue(context, device, 0, NULL);
  } else if (number % 2 == 0) {
    queue_at(number / 2, depth - 1);
  } else {
    queue_at((number - 1) / 2, depth - 1);
  }
}

OWN_FRAME void mapped(int count, int unmap) {
  for (int i = 0; i < count; ++i) {
    cl_mem buffer = make(64);
    void* pointer = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0,
                                       64, 0, NULL, NULL, NULL);
    if (unmap) clEnqueueUnmapMemObject(queue, buffer, pointer, 0, NULL, NULL);
    clFinish(queue);
    clReleaseMemObject(buffer);
  }
}

static void migrate(void) {
  cl_mem buffer = make(64);
  clEnqueueMigrateMemObjects(queue, 1, &buffer, 0, 0, NULL, NULL);
  clFinish(queue);
  clReleaseMemObject(buffer);
}

static void in_child(void (*work)(void)) {
  if (fork() == 0) {
    work();
    _exit(0);
  }
  wait(NULL);
}

static void start_and_fail(void) {
  start();
  two_bugs();
}

/* Each argument is a step. A number belongs to the step before it. */
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const char* step = argv[i];
    const int number = i + 1 < argc ? atoi(argv[i + 1]) : 0;
    if (!strcmp(step, "worker")) in_child(start_and_fail);
    if (!strcmp(step, "start")) start();
    if (!strcmp(step, "two-bugs")) two_bugs(); /* @main */
    if (!strcmp(step, "forked")) in_child(two_bugs);
    if (!strcmp(step, "retains")) retains();
    if (!strcmp(step, "launch")) launch();
    if (!strcmp(step, "migrate")) migrate();
    if (!strcmp(step, "events")) events(number, 0);
    if (!strcmp(step, "released-events")) events(number, 1);
    for (int n = 0; !strcmp(step, "buffers") && n < number; ++n) make(64 << 20);
    for (int n = 0; !strcmp(step, "queues") && n < number; ++n) queue_at(n, 9);
    for (int n = 0; !strcmp(step, "starts") && n < number; ++n) start();
    if (!strcmp(step, "unrolled")) unrolled();
    if (!strcmp(step, "mapped")) mapped(number, 0);
    if (!strcmp(step, "unmapped")) mapped(number, 1);
    if (!strcmp(step, "sites")) sites(number);
    if (!strcmp(step, "print")) puts("result 42");
    if (!strcmp(step, "pause")) pause();
    if (!strcmp(step, "terminate")) raise(SIGTERM);
    if (!strcmp(step, "_exit")) _exit(0);
  }
  if (context != NULL) {
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
  }
  return 0;
}
