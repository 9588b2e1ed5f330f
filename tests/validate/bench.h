// What the twins share. All that they make is left to the exit.

#ifndef TESTS_VALIDATE_BENCH_H_
#define TESTS_VALIDATE_BENCH_H_

#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { kItems = 1024, kBytes = kItems * sizeof(cl_int), kHalf = kBytes / 2 };
enum { kUnsupported = 77 };

static const char kSource[] =
    "#define ID get_global_id(0)\n"
    "kernel void store(global int* out) { out[get_global_id(0)] = 7; }\n"
    "kernel void twice(global const int* in, global int* out) {\n"
    "  const size_t i = get_global_id(0);\n"
    "  out[i] = 2 * in[i];\n"
    "}\n"
    "kernel void head(global const int* in, global int* out, uint count) {\n"
    "  const uint i = get_global_id(0);\n"
    "  if (i >= count) return;\n"
    "  out[i] = in[i];\n"
    "}\n"
    "typedef uint uint32;\n"
    "kernel void number(global uint32* out) { out[get_global_id(0)] = 1; }\n"
    "kernel void look(global int* in, global int* out) { out[ID] = in[ID]; }\n"
    "kernel void bump(global int* data) { data[get_global_id(0)] += 1; }\n"
    "kernel void sum(global const int* in, global int* out, int count) {\n"
    "  for (int i = 0; i < count; ++i) *out += in[i];\n"
    "}\n"
    "kernel void poke(global int* out, int at) { out[at] = at; }\n"
    "kernel void scratch(global int* out, local int* room) { *out = *room; }\n"
    "__attribute__((reqd_work_group_size(4, 1, 1)))\n"
    "kernel void fours(global int* out) { out[ID] = 4; }\n";

static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_command_queue one, two;
static cl_int status;
static cl_int host[kItems], more[kItems];
static const size_t kOrigin[3];

#define OK(call) Expect((call) == CL_SUCCESS, __LINE__)
static void Expect(bool holds, int line) {
  if (holds) return;
  printf("failed at line %d\n", line);
  exit(1);
}

static void Need(bool feature) {
  if (!feature) exit(kUnsupported);
}

static cl_command_queue Queue(cl_command_queue_properties properties) {
  cl_command_queue queue =
      clCreateCommandQueue(context, device, properties, &status);
  Need(status == CL_SUCCESS);
  return queue;
}

static cl_command_queue Unordered(void) {
  return Queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

static void SetUp(void) {
  cl_platform_id platform = NULL;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  OK(status);
  one = Queue(0);
  two = Queue(0);
}

static cl_program Program(const char* source) {
  return clCreateProgramWithSource(context, 1, &source, NULL, NULL);
}

// With an option, PoCL keeps no information on arguments.
static cl_kernel Kernel(const char* name, cl_mem first, cl_mem second) {
  if (program == NULL) {
    program = Program(kSource);
    OK(clBuildProgram(program, 0, NULL, "-DUNUSED", NULL, NULL));
  }
  cl_kernel kernel = clCreateKernel(program, name, &status);
  OK(status);
  if (first) OK(clSetKernelArg(kernel, 0, sizeof first, &first));
  if (second) OK(clSetKernelArg(kernel, 1, sizeof second, &second));
  return kernel;
}

static void SetNumber(cl_kernel kernel, cl_uint index, cl_int value) {
  OK(clSetKernelArg(kernel, index, sizeof value, &value));
}

static cl_mem Blank(cl_mem_flags flags) {
  return clCreateBuffer(context, flags, kBytes, NULL, NULL);
}

static cl_mem Buffer(void) {
  return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, kBytes, host, NULL);
}

static cl_mem Part(cl_mem buffer, size_t origin, size_t size) {
  const cl_buffer_region region = {origin, size};
  cl_mem part = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                  &region, &status);
  Need(status == CL_SUCCESS);
  return part;
}

// 32 by 32 pixels, or one row of them all in a buffer.
static cl_mem Image(cl_mem_flags flags, void* pixels, cl_mem buffer) {
  const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                         .image_width = 32,
                         .image_height = 32};
  if (buffer != NULL) {
    shape = (cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                            .image_width = kItems,
                            .buffer = buffer};
  }
  cl_mem image =
      clCreateImage(context, flags, &format, &shape, pixels, &status);
  Need(status == CL_SUCCESS);
  return image;
}

static void* Svm(void) {
  cl_device_svm_capabilities svm = 0;
  clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
  Need(svm != 0);
  return clSVMAlloc(context, CL_MEM_READ_WRITE, kBytes, 0);
}

static cl_event Gate(void) { return clCreateUserEvent(context, NULL); }

// An event for a wait list, or none. The commands below return theirs.
#define AFTER(event) (event) != NULL, (event) != NULL ? &(event) : NULL

static cl_event LaunchOver(cl_command_queue queue, cl_kernel kernel,
                           size_t items, cl_event after) {
  cl_event event = NULL;
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, AFTER(after),
                            &event));
  return event;
}

static cl_event Launch(cl_command_queue queue, cl_kernel kernel,
                       cl_event after) {
  return LaunchOver(queue, kernel, kItems, after);
}

static cl_event Store(cl_command_queue queue, cl_mem buffer, cl_event after) {
  return Launch(queue, Kernel("store", buffer, NULL), after);
}

static cl_event Write(cl_command_queue queue, cl_mem buffer, size_t offset,
                      size_t size, cl_event after) {
  cl_event event = NULL;
  OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, offset, size, more,
                          AFTER(after), &event));
  return event;
}

static cl_event Flushed(cl_event event) {
  cl_command_queue queue = NULL;
  OK(clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL));
  OK(clFlush(queue));
  return event;
}

// Blocks, and prints a sum of what it read.
static void ReadSome(cl_command_queue queue, cl_mem buffer, size_t size,
                     cl_event after) {
  cl_uint values[kItems] = {0};
  OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, values, AFTER(after),
                         NULL));
  cl_uint sum = 0;
  for (int i = 0; i < kItems; ++i) sum += values[i];
  printf("sum %u\n", sum);
}

static void Read(cl_command_queue queue, cl_mem buffer, cl_event after) {
  ReadSome(queue, buffer, kBytes, after);
}

static void* Map(cl_mem buffer, cl_map_flags flags, size_t size) {
  void* pointer = clEnqueueMapBuffer(one, buffer, CL_TRUE, flags, 0, size, 0,
                                     NULL, NULL, &status);
  OK(status);
  return pointer;
}

static cl_event Unmap(cl_mem buffer, void* pointer) {
  cl_event event = NULL;
  OK(clEnqueueUnmapMemObject(one, buffer, pointer, 0, NULL, &event));
  return event;
}

static void Poll(cl_event event) {
  for (cl_int now = CL_QUEUED; now > CL_COMPLETE;) {
    OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof now,
                      &now, NULL));
  }
}

#endif  // TESTS_VALIDATE_BENCH_H_
