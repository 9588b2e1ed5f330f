// The names that drivers' modules pass to dlopen.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_OPENED_NAMES_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_OPENED_NAMES_H_

#include <cstdint>
#include <string_view>

namespace clguard::platform {

// For a slot of dlopen that holds `old`. The hook only notes the name and jumps
// on, because dlopen searches by its caller's return address.
void* OpenHookFor(void* old);

// Grows with each name.
std::uint64_t OpenedCount();
// Among the latest few hundred.
bool WasOpened(std::string_view name);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_OPENED_NAMES_H_
