/* A library of the program's, which has nothing to do with the driver. */

#include "tests/process/host.h"

EXPORT void CL_CALLBACK IgnoreEvent(cl_event event, cl_int status, void* data) {
  (void)event, (void)status, (void)data;
}

static void SayEnded(void) { puts("plugin's global"); }

EXPORT void MakeGlobal(void) { atexit(SayEnded); }
