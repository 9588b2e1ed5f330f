// A library whose callback the driver runs after the host has closed it.

#include <CL/cl.h>

#include <cstdio>

extern "C" __attribute__((visibility("default"))) void CL_CALLBACK
PluginCallback(cl_event, cl_int, void*) {
  std::puts("plugin's callback");
}

extern "C" __attribute__((visibility("default"))) void CL_CALLBACK
PluginDestructor(cl_mem, void*) {
  std::puts("plugin's destructor callback");
}
