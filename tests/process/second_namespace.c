/* Loads OpenCL with dlmopen, so with a C library of its own. */

#include <dlfcn.h>
#include <pthread.h>

#include "tests/process/host.h"

int main(void) {
  pthread_key_t keys[8];
  const size_t count = sizeof keys / sizeof *keys;
  for (size_t i = 0; i < count; ++i) {
    OK(pthread_key_create(&keys[i], NULL));
    OK(pthread_setspecific(keys[i], keys));
  }
  void* loader = dlmopen(LM_ID_NEWLM, "libOpenCL.so.1", RTLD_NOW);
  MUST(loader);
  __typeof__(&clGetPlatformIDs) list = dlsym(loader, "clGetPlatformIDs");
  cl_platform_id platform = NULL;
  OK(list(1, &platform, NULL));
  for (size_t i = 0; i < count; ++i) MUST(pthread_getspecific(keys[i]) == keys);
  return 0;
}
