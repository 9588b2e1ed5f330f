// Brings the layer into another process, ahead of the program's own DLLs. A
// thread or an APC would come too late: their constructors run first.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_INJECT_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_INJECT_H_

#include <windows.h>

#include <string>

namespace clguard::platform {

// Makes `layer` the first import of a process that was created suspended and
// has not run yet. Otherwise leaves it as it is, and returns the reason.
const char* InjectLayer(HANDLE process, const std::wstring& layer);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_INJECT_H_
