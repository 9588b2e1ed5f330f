// A client of OpenCL that keeps a pointer to free, and compares it later.

#include <CL/cl.h>

#include <cstdlib>

namespace {
void (*volatile deleter)(void*) = std::free;
}  // namespace

extern "C" [[gnu::visibility("default")]] bool FreeIfSame(void* block) {
  cl_uint platforms = 0;
  clGetPlatformIDs(0, nullptr, &platforms);
  if (deleter != std::free) return false;
  deleter(block);
  return true;
}
