// A correct program whose transfers each have a place within their object.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

int main(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  cl_int error = clGetPlatformIDs(1, &platform, NULL);
  error |= clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem buffer = clCreateBuffer(context, 0, 1024, NULL, NULL);
  const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
  const cl_image_desc shape = {
      .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 4};
  cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, NULL);

  void* halves[2];
  for (size_t i = 0; i < 2; ++i) {
    halves[i] = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE,
                                   512 * i, 512, 0, NULL, NULL, NULL);
  }
  for (size_t i = 0; i < 2; ++i) {
    error |= clEnqueueUnmapMemObject(queue, buffer, halves[i], 0, NULL, NULL);
  }
  cl_uint host[8] = {0};
  error |= clEnqueueReadBufferRect(queue, buffer, CL_TRUE, (size_t[]){4, 1, 2},
                                   (size_t[]){0, 0, 0}, (size_t[]){8, 2, 2}, 64,
                                   0, 0, 0, host, 0, NULL, NULL);
  error |=
      clEnqueueCopyBuffer(queue, buffer, buffer, 32, 64, 16, 0, NULL, NULL);
  error |= clEnqueueFillBuffer(queue, buffer, host, 4, 4, 12, 0, NULL, NULL);
  error |= clEnqueueWriteImage(queue, image, CL_TRUE, (size_t[]){1, 2, 0},
                               (size_t[]){3, 2, 1}, 0, 0, host, 0, NULL, NULL);
  return (error | clFinish(queue)) != CL_SUCCESS;
}
