/* Makes a context on each platform, one of which is a client of the other.
 *
 *   uses_client releases|leaks|lists
 */

#include "tests/process/host.h"

static cl_context contexts[2];

static void ReleaseAll(void) {
  for (int i = 0; i < 2; ++i) OK(clReleaseContext(contexts[i]));
  puts("program's exit handler");
}

int main(int argc, char** argv) {
  if (Is(argv[argc - 1], "releases")) atexit(ReleaseAll);
  cl_platform_id platforms[2];
  OK(clGetPlatformIDs(2, platforms, NULL));
  if (Is(argv[argc - 1], "lists")) return 0;
  for (int i = 0; i < 2; ++i) {
    cl_device_id device = NULL;
    OK(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    contexts[i] = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    MUST(contexts[i]);
  }
  return 0;
}
