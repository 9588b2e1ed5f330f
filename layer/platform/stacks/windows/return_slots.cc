#include "layer/platform/stacks/return_slots.h"

#include <windows.h>

namespace clguard::platform {

void ReturnSlotsAbove([[maybe_unused]] const Address* slot,
                      [[maybe_unused]] std::span<const Address*> slots) {
#if defined(_M_X64)
  CONTEXT frame;
  RtlCaptureContext(&frame);
  for (bool has_arrived = false; !slots.empty();) {
    DWORD64 base = 0;
    auto* const function = RtlLookupFunctionEntry(frame.Rip, &base, nullptr);
    if (function == nullptr) return;
    void* handler_data = nullptr;
    DWORD64 establisher = 0;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, frame.Rip, function, &frame,
                     &handler_data, &establisher, nullptr);
    const auto* const here = reinterpret_cast<const Address*>(frame.Rsp) - 1;
    if (!has_arrived) {
      if (here > slot) return;
      has_arrived = here == slot;
      continue;
    }
    if (frame.Rip == 0 || here <= slot || *here != frame.Rip) return;
    slot = slots.front() = here;
    slots = slots.subspan(1);
  }
#endif
}

}  // namespace clguard::platform
