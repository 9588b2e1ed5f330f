// Always optimised, and never instrumented: the hook must end in a jump.

#include "layer/platform/hooks/linux/opened_names.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <functional>

#include "layer/platform/hooks/imports.h"

namespace clguard::platform {
namespace {

// Hashes, so that the hook needs neither memory nor a lock.
constinit std::array<std::atomic<std::size_t>, 256> opened{};
constinit std::atomic<std::uint64_t> opened_count = 0;

[[gnu::noinline]] void NoteOpened(std::string_view name) {
  opened[opened_count++ % opened.size()] = std::hash<std::string_view>()(name);
}

struct OpenHook {
  template <Next& kNext>
  static void* Call(const char* name, int flags) {
    if (name != nullptr && (flags & RTLD_NOLOAD) == 0) NoteOpened(name);
    return As<void*(const char*, int)>(kNext)(name, flags);
  }
};

}  // namespace

void* OpenHookFor(void* old) { return HookFor<OpenHook>(old); }

std::uint64_t OpenedCount() { return opened_count; }

bool WasOpened(std::string_view name) {
  return std::count(opened.begin(), opened.end(),
                    std::hash<std::string_view>()(name)) != 0;
}

}  // namespace clguard::platform
