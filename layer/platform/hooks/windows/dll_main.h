// Redirects the OS loader's calls of a DLL's entry point, which runs its
// constructors and destructors.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_DLL_MAIN_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_DLL_MAIN_H_

#include <windows.h>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

using EntryPoint = BOOL WINAPI(HINSTANCE dll, DWORD reason, void* reserved);

// The one that the DLL's header names.
EntryPoint* OwnEntryPoint(HINSTANCE dll);

// Changes the loader's record of the DLL at `base`, and not the DLL. Returns
// false unless the record held `from`: .NET and other tools change it too.
bool ReplaceEntryPoint(Address base, EntryPoint* from, EntryPoint* to);

inline bool RedirectEntryPoint(Address base, EntryPoint* hook) {
  return ReplaceEntryPoint(
      base, OwnEntryPoint(reinterpret_cast<HINSTANCE>(base)), hook);
}

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_DLL_MAIN_H_
