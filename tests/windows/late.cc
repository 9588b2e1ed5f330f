// A library whose static destructor uses OpenCL, as ArrayFire's does.

#include "tests/windows/late.h"

namespace {

struct Cache {
  ~Cache() {
    if (action != nullptr) action();
    if (buffer != nullptr) report(clReleaseMemObject(buffer));
  }

  void (*action)() = nullptr;
  cl_mem buffer = nullptr;
  void (*report)(cl_int) = nullptr;
} cache;

}  // namespace

void RunAtDetach(void (*action)()) { cache.action = action; }

void ReleaseAtDetach(cl_mem buffer, void (*report)(cl_int)) {
  cache.buffer = buffer;
  cache.report = report;
}
