// A legal program. It takes the address of realloc, so the layer cannot hear a
// block grow in place. That holds for the whole process, hence no twin.

#include <CL/cl.h>
#include <stdlib.h>

int main(void) {
  void* (*volatile grow)(void*, size_t) = realloc;
  cl_context context =
      clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL);
  void* block = grow(calloc(4090, 1), 4096);
  cl_mem buffer =
      clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4096, block, NULL);
  free(block);
  return clReleaseMemObject(buffer) != CL_SUCCESS ||
         clReleaseContext(context) != CL_SUCCESS;
}
