// Unwinding takes microseconds, and a loop's calls all have one stack. So this
// remembers where each return address lay. If the stack pointer is the same,
// and those places hold the same addresses, then so is the stack.

#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/modules.h"
#include "layer/platform/stacks/return_slots.h"

namespace clguard::platform {
namespace {

struct Unwound {
  static constexpr std::size_t kMost = 128;

  // From the inside out, so each place is in a frame that is known to be there.
  [[gnu::no_sanitize_address, gnu::no_sanitize_thread]] bool IsStillSo() const {
    for (std::size_t i = 0; i < count; ++i) {
      if (places[i] == nullptr || *places[i] != returns[i]) return false;
    }
    return true;
  }

  std::size_t wanted;
  std::size_t count;
  std::array<Address, kMost> returns;
  std::array<const Address*, kMost> places;
};

// Nobody waits for one.
struct UnwoundSlot {
  std::atomic<Address> frame;
  std::atomic<bool> is_taken;
  Unwound stack;
};
constexpr std::size_t kUnwoundSlots = 256;
constexpr std::size_t kWays = 16;
constinit std::array<UnwoundSlot, kUnwoundSlots> unwound{};

// Only x86-64 keeps a return address at a known place.
const Address* PlaceOfReturn([[maybe_unused]] _Unwind_Context* frame) {
#if defined(__x86_64__)
  int is_signal_frame = 0;
  _Unwind_GetIPInfo(frame, &is_signal_frame);
  if (is_signal_frame == 0) {
    return reinterpret_cast<const Address*>(_Unwind_GetCFA(frame)) - 1;
  }
#endif
  return nullptr;
}

// Gives `visit` each return address and its place, from the caller's frame
// outwards, until it returns false. Abseil's walker needs frame pointers, which
// most programs do not keep.
template <class Visit>
[[gnu::always_inline]] inline void Unwind(Visit visit) {
  const ForkGuard guard;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        const Address address = _Unwind_GetIP(frame);
        return address != 0 && (*static_cast<Visit*>(data))(
                                   address, PlaceOfReturn(frame))
                   ? _URC_NO_REASON
                   : _URC_END_OF_STACK;
      },
      &visit);
}

}  // namespace

void ReturnSlotsAbove(const Address* slot, std::span<const Address*> slots) {
  bool has_arrived = false;
  Unwind([&](Address address, const Address* place) {
    if (!has_arrived) {
      has_arrived = place == slot;
      return place <= slot;
    }
    // A signal's frame, or a change of stacks, has it elsewhere.
    if (place <= slot || *place != address) return false;
    slot = slots.front() = place;
    slots = slots.subspan(1);
    return !slots.empty();
  });
}

[[gnu::noinline]] std::size_t CaptureStack(std::span<Address> frames) {
  const auto here = reinterpret_cast<Address>(__builtin_frame_address(0));
  const auto slot_at = [&](std::size_t way) -> UnwoundSlot& {
    return unwound[((here >> 4) * 0x9E3779B1 / 65536 + way) % kUnwoundSlots];
  };
  const std::size_t wanted = std::min(frames.size(), Unwound::kMost);
  for (std::size_t way = 0; way < kWays; ++way) {
    UnwoundSlot& slot = slot_at(way);
    if (slot.frame != here || slot.is_taken.exchange(true)) continue;
    const Unwound& known = slot.stack;
    const std::size_t count =
        slot.frame == here && known.wanted == wanted && known.IsStillSo()
            ? known.count
            : 0;
    std::copy_n(known.returns.begin(), count, frames.begin());
    slot.is_taken.store(false, std::memory_order_release);
    if (count != 0) return count;
  }

  Unwound stack{wanted, 0, {}, {}};
  bool has_begun = false;
  Unwind([&](Address address, const Address* place) {
    // The first is this function's own.
    if (!std::exchange(has_begun, true)) return true;
    if (stack.count == wanted) return false;
    stack.returns[stack.count] = address;
    stack.places[stack.count++] = place;
    return true;
  });
  static constinit std::atomic<std::size_t> turn = 0;
  if (UnwoundSlot& slot = slot_at(turn++ % kWays);
      stack.IsStillSo() && !slot.is_taken.exchange(true)) {
    slot.stack = stack;
    slot.frame = here;
    slot.is_taken.store(false, std::memory_order_release);
  }
  std::copy_n(stack.returns.begin(), stack.count, frames.begin());
  return stack.count;
}

}  // namespace clguard::platform
