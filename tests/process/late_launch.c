/* The oldest exit handler queues a first launch, and does not wait for it. */

#include "tests/process/host.h"

static Session session;
static cl_kernel kernel;

static void Launch(void) {
  const size_t items = 1;
  OK(clEnqueueNDRangeKernel(session.queue, kernel, 1, NULL, &items, NULL, 0,
                            NULL, NULL));
  OK(clFlush(session.queue));
}

int main(void) {
  atexit(Launch);
  session = Open();
  kernel = clCreateKernel(Build(&session), "nothing", NULL);
  return 0;
}
