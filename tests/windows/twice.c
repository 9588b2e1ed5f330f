// Releases a context twice. The tests compile it with each kind of debug
// information.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

__attribute__((noinline)) void Twice(cl_context context) {
  clReleaseContext(context);
  clReleaseContext(context);  // Again.
  puts("went on");
}

int main(void) {
  Twice(clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL));
  return 0;
}
