// libc's own functions, as opposed to whatever interposes them.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_LIBC_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_LIBC_H_

#include <optional>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// The sanitizers wrap __cxa_atexit and register entries of their own, and a
// program without PIE gives `exit` an address in itself. Null if libc is not
// a module of its own.
void* LibcFunction(const char* name);

// If this thread is inside `function`: the lowest stack address that belongs
// to its callers.
std::optional<Address> FindFrame(const void* function);

// Whether this thread is inside dlclose.
bool InsideUnload();

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_LIBC_H_
