#include "layer/platform/stacks/return_slots.h"

#include <unwind.h>

#include "layer/platform/os/linux/fork_guard.h"

namespace clguard::platform {

void ReturnSlotsAbove(const Address* slot, std::span<const Address*> slots) {
  struct Walk {
    const Address* last;
    std::span<const Address*> room;
    bool has_arrived;
  } state{slot, slots, false};
  const ForkGuard guard;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto& walk = *static_cast<Walk*>(data);
        const auto* const here =
            reinterpret_cast<const Address*>(_Unwind_GetCFA(frame)) - 1;
        if (!walk.has_arrived) {
          walk.has_arrived = here == walk.last;
          return here <= walk.last ? _URC_NO_REASON : _URC_END_OF_STACK;
        }
        // A signal's frame, or a change of stacks, has it elsewhere.
        const Address address = _Unwind_GetIP(frame);
        if (address == 0 || here <= walk.last || *here != address) {
          return _URC_END_OF_STACK;
        }
        walk.last = walk.room.front() = here;
        walk.room = walk.room.subspan(1);
        return walk.room.empty() ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &state);
}

}  // namespace clguard::platform
