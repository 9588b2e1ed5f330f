// The layer's own list of the process's modules. Asking Windows may wait for
// the loader's lock, whose owner may be waiting for the thread that asks.

#ifndef CLGUARD_LAYER_PLATFORM_OS_WINDOWS_LOADED_IMAGES_H_
#define CLGUARD_LAYER_PLATFORM_OS_WINDOWS_LOADED_IMAGES_H_

#include <functional>
#include <optional>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// No module is unmapped meanwhile, so `visit` must not call the OS loader.
void ForEachModule(const std::function<void(const Module&)>& visit);

// `listener` hears of each DLL that is unloaded, after its destructors.
void CallBeforeUnmapping(void (*listener)(Address base));

// `listener` hears of each ICD loader that is loaded from now on, perhaps
// before its imports are filled in.
void CallAtNewLoader(void (*listener)(Address base));

std::string_view FileName(std::string_view path);

// Whether a DLL's name, or that of an API set, is that of a C runtime.
bool IsCRuntime(std::string_view path);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_WINDOWS_LOADED_IMAGES_H_
