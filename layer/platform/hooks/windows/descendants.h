// Carries the layer into the processes that this one starts.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_DESCENDANTS_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_DESCENDANTS_H_

namespace clguard::platform {

// `layer` is its path, which must last. A process that cannot take it runs as
// it is.
void InjectIntoChildren(const char* layer);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_WINDOWS_DESCENDANTS_H_
