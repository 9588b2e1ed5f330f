#include "layer/platform/os/linux/libc.h"

#include <unwind.h>

#include "layer/platform/os/linux/elf_image.h"

namespace clguard::platform {

void* LibcFunction(const char* name) {
  void* function = nullptr;
  ForEachImage([&](const ElfImage& image) {
    const std::string_view module = image.Name();
    if (module.starts_with("libc.") || module.starts_with("libdl.") ||
        module.starts_with("ld-musl")) {
      function = image.Export(name);
    }
    return function == nullptr;
  });
  return function;
}

std::optional<Address> FindFrame(const void* function) {
  struct Search {
    Address function;
    bool found = false;
    Address stack = 0;
  } search{reinterpret_cast<Address>(function)};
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
