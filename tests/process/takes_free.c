/* A program that both calls free and takes its address has one slot for the
   two, which the layer must leave alone. It then frees a pending read's target,
   and an exit handler checks the block's next owner. */

#include "tests/process/host.h"

enum { kBytes = 4096 };
static char* next_owner;

static void Check(void) {
  for (int i = 0; i < kBytes; ++i) MUST(next_owner[i] == 'n');
}

int main(void) {
  void (*volatile deleter)(void*) = free;
  const Session s = Open();
  static char zeros[kBytes];
  cl_mem buffer =
      clCreateBuffer(s.context, CL_MEM_COPY_HOST_PTR, kBytes, zeros, NULL);
  void* target = malloc(kBytes);
  OK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, kBytes, target, 0, NULL,
                         NULL));
  free(target);
  next_owner = memset(malloc(kBytes), 'n', kBytes);
  MUST(deleter == free);
  return atexit(Check);
}
