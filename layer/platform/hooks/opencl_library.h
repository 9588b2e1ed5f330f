// Opens the OpenCL library that a stand-in forwards to.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_OPENCL_LIBRARY_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_OPENCL_LIBRARY_H_

#include <string>
#include <vector>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// The files that exist under OpenCL's name on the program's search path, in
// order. The stand-in may be among them.
std::vector<std::string> OpenClOnSearchPath();

// For good. Null if it fails, and `error` is then the system's reason.
void* OpenLibrary(const std::string& path, std::string& error);
void* FunctionIn(void* library, const char* name);

// Whether the module at `address` passes calls on to drivers of its finding.
bool IsIcdLoader(Address address);

// Sends the calls that the module at `address` makes to its own OpenCL
// functions there, and not to the stand-in's of the same name.
void BindToItself(Address address);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_OPENCL_LIBRARY_H_
