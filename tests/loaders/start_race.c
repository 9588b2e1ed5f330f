/* While the layer starts and asks icd2_driver.c for its name, another thread
 * uses OpenCL: in the constructor of the library that the argument names, or
 * with no argument in a forked child. */

#define EXPORT __attribute__((visibility("default")))

EXPORT void in_constructor(void);

#ifdef LIBRARY

__attribute__((constructor)) static void construct(void) { in_constructor(); }

#else

#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const char* library;
static cl_context others_context;
static pthread_t other;
static sem_t ready;
static _Atomic int armed;

static cl_context make_context(void) {
  alarm(60); /* A hang is a failure. */
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  return clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

void in_constructor(void) {
  sem_post(&ready);
  others_context = make_context();
}

static void* interfere(void*) {
  if (library != NULL) return dlopen(library, RTLD_NOW);
  const pid_t child = fork();
  if (child == 0) _exit(make_context() == NULL);
  int status = 1;
  if (waitpid(child, &status, 0) != child || status != 0) abort();
  sem_post(&ready);
  return others_context = make_context();
}

EXPORT void on_name_query(void) {
  if (!armed) return;
  armed = 0;
  pthread_create(&other, NULL, interfere, NULL);
  sem_wait(&ready);
}

int main(int, char** argv) {
  library = argv[1];
  sem_init(&ready, 0, 0);
  /* The stand-in starts the layer at the first call of all. */
  cl_uint count = 0;
  if (getenv("CLGUARD_OPENCL") == NULL) clGetPlatformIDs(0, NULL, &count);
  armed = 1;
  cl_context context = make_context();
  if (armed) return 1;
  pthread_join(other, NULL);
  cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
  clReleaseMemObject(buffer);
  clReleaseMemObject(buffer);
  printf("released %d\n", clReleaseContext(others_context));
  return 0;
}

#endif
