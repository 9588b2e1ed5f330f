/* Programs that use OpenCL while they exit. Each argument is a step, and
 * "at-exit:STEP" leaves that step to an exit handler which is registered there
 * and then, as the destructor of a static object is. "finalizer:STEP" leaves it
 * to an ELF destructor. */

#define _GNU_SOURCE
#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer;

static void start(void) {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) _exit(3);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
}

static cl_program built(const char* source) {
  cl_program made = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(made, 0, NULL, "", NULL, NULL) != CL_SUCCESS) _exit(4);
  return made;
}

static void build(void) {
  program = built("kernel void one(global int* out) { *out = 1; }");
  kernel = clCreateKernel(program, "one", NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
}

static void build_another(void) {
  clReleaseProgram(built("kernel void two(global int* out) { *out = 2; }"));
}

static void launch(void) {
  clEnqueueTask(queue, kernel, 0, NULL, NULL);
  clFinish(queue);
}

static void release(void) {
  if (kernel != NULL) clReleaseKernel(kernel);
  if (program != NULL) clReleaseProgram(program);
  clReleaseMemObject(buffer); /* @release */
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}

static pthread_t worker;
static atomic_int laps, stopping;

static void* work(void* unused) {
  for (cl_uint count; !stopping; ++laps) {
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count);
  }
  return unused;
}

static void start_worker(void) {
  pthread_create(&worker, NULL, work, NULL);
  while (laps == 0) usleep(1000);
}

static void join_worker(void) {
  stopping = 1;
  pthread_join(worker, NULL);
}

/* Until the worker has been stopped, or has made more calls. It does not
 * sleep, which would look like a join. */
static void spin(void) {
  const int before = laps;
  for (const clock_t from = clock();
       laps < before + 2 && clock() - from < CLOCKS_PER_SEC / 5;) {
  }
}

static void (*finalizer)(void);
__attribute__((destructor)) static void finalize(void) {
  if (finalizer != NULL) finalizer();
}

static const struct {
  const char* name;
  void (*run)(void);
} kSteps[] = {
    {"start", start},     {"build", build},
    {"launch", launch},   {"build-another", build_another},
    {"release", release}, {"start-worker", start_worker},
    {"spin", spin},       {"join-worker", join_worker},
};

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const char* colon = strchr(argv[i], ':');
    size_t step = 0;
    while (strcmp(kSteps[step].name, colon ? colon + 1 : argv[i]) != 0) {
      if (++step == sizeof kSteps / sizeof *kSteps) return 2;
    }
    if (colon == NULL) {
      kSteps[step].run();
    } else if (strncmp(argv[i], "at-exit:", strlen("at-exit:")) == 0) {
      atexit(kSteps[step].run);
    } else {
      finalizer = kSteps[step].run;
    }
  }
  return 0;
}
