#include "layer/platform/os/linux/libc.h"

#include <sys/auxv.h>
#include <unwind.h>

#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/os/linux/fork_guard.h"

namespace clguard::platform {

void* LibcFunction(const char* name) {
  for (const ElfImage& image : LastingImages()) {
    if (image.Contains(getauxval(AT_PHDR))) continue;
    if (void* const function = image.Export(name)) return function;
  }
  return nullptr;
}

std::optional<Address> FindFrame(const void* function) {
  struct Search {
    Address function;
    bool found = false;
    Address stack = 0;
  } search{reinterpret_cast<Address>(function)};
  const ForkGuard guard;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto& state = *static_cast<Search*>(data);
        // What the unwinder calls a frame's CFA is its stack pointer, so the
        // answer lies one frame further out.
        state.stack = _Unwind_GetCFA(frame);
        if (state.found) return _URC_END_OF_STACK;
        state.found = _Unwind_GetRegionStart(frame) == state.function;
        return _URC_NO_REASON;
      },
      &search);
  if (function == nullptr || !search.found) return std::nullopt;
  return search.stack;
}

bool InsideUnload() { return FindFrame(LibcFunction("dlclose")).has_value(); }

}  // namespace clguard::platform
