/* What the programs in this folder share. */

#ifndef TESTS_PROCESS_HOST_H_
#define TESTS_PROCESS_HOST_H_

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

#define MUST(condition) Must((condition) != 0, #condition)
#define OK(call) Must((call) == 0, #call)

static inline void Must(int holds, const char* what) {
  if (holds) return;
  dprintf(STDERR_FILENO, "failed: %s\n", what);
  _exit(1);
}

static inline int Is(const char* text, const char* wanted) {
  return strcmp(text, wanted) == 0;
}

typedef struct {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
} Session;

/* On the first platform. */
static inline Session Open(void) {
  cl_platform_id platform = NULL;
  Session s;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &s.device, NULL));
  s.context = clCreateContext(NULL, 1, &s.device, NULL, NULL, NULL);
  s.queue = clCreateCommandQueue(s.context, s.device, 0, NULL);
  MUST(s.queue != NULL);
  return s;
}

static inline cl_program Build(const Session* s) {
  const char* source = "kernel void nothing() {}";
  cl_program program =
      clCreateProgramWithSource(s->context, 1, &source, NULL, NULL);
  OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
  return program;
}

#endif /* TESTS_PROCESS_HOST_H_ */
