/* A program that uses a library which the driver uses too. It is C, so that
 * even libstdc++ can come after the driver.
 *
 *   shares_a_library find NAME          prints the driver's copy of a library
 *   shares_a_library before|after PATH  loads it, and uses it again at exit
 */

#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* library;

static void Require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  _Exit(1);
}

static void UseOpenCl(void) {
  const char* source = "kernel void add_one(global int* data) { ++*data; }";
  const size_t one = 1;
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  cl_int value = 1;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program =
      clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "add_one", NULL);
  cl_mem buffer =
      clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL,
                      NULL);
  Require(value == 2, "computing");
}

/* LLVM and TBB come first, since libstdc++ can be found through them. */
static void UseLibrary(void) {
  void* (*create)(void) = dlsym(library, "LLVMContextCreate");
  void (*dispose)(void*) = dlsym(library, "LLVMContextDispose");
  const char* (*tbb_version)(void) = dlsym(library, "TBB_runtime_version");
  char* (*demangle)(const char*, char*, size_t*, int*) =
      dlsym(library, "__cxa_demangle");
  if (create != NULL && dispose != NULL) {
    dispose(create());
    puts("used LLVM");
  } else if (tbb_version != NULL) {
    printf("used TBB %s\n", tbb_version());
  } else if (demangle != NULL) {
    char* name = demangle("_Z4usedv", NULL, NULL, NULL);
    puts(name);
    free(name);
  } else {
    Require(0, "recognising the library");
  }
}

static void UseAndCloseLibrary(void) {
  UseLibrary();
  Require(dlclose(library) == 0, "dlclose");
}

static int PrintIfNamed(struct dl_phdr_info* module, size_t size, void* name) {
  (void)size;
  if (strstr(module->dlpi_name, name) == NULL) return 0;
  fputs(module->dlpi_name, stdout);
  return 1;
}

int main(int argc, char** argv) {
  Require(argc == 3, "two arguments");
  const int before = strcmp(argv[1], "before") == 0;
  if (!before) UseOpenCl();
  if (strcmp(argv[1], "find") == 0) {
    dl_iterate_phdr(PrintIfNamed, argv[2]);
    return 0;
  }
  library = dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL);
  Require(library != NULL, "dlopen");
  UseLibrary();
  atexit(UseAndCloseLibrary);
  if (before) UseOpenCl();
  return 0;
}
