/* Asks for a GPU, falls back on any device, and leaves its objects alive. */

#include "tests/process/host.h"

int main(void) {
  cl_platform_id platform = NULL;
  OK(clGetPlatformIDs(1, &platform, NULL));
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
  cl_int status = CL_SUCCESS;
  clCreateContextFromType(properties, CL_DEVICE_TYPE_GPU, NULL, NULL, &status);
  MUST(status == CL_DEVICE_NOT_FOUND);
  MUST(clCreateBuffer(Open().context, 0, 4, NULL, NULL) != NULL);
  return 0;
}
