#include "layer/platform/hooks/linux/call_slots.h"

#include <algorithm>
#include <cstdint>

namespace clguard::platform {
namespace {

#if defined(__x86_64__)

// An instruction names a slot by its distance from the instruction's end. Other
// bytes that happen to look so can only make the answer a cautious one.
[[gnu::no_sanitize_address]] bool IsOnlyCalled(const ElfImage& image,
                                               const Address* slot) {
  struct [[gnu::packed, gnu::may_alias]] Instruction {
    std::uint16_t operation;
    std::int32_t distance;
  };
  constexpr std::uint16_t kCall = 0x15ff;
  constexpr std::uint16_t kJump = 0x25ff;
  bool called = false;
  for (const auto& [first, last] : image.Code()) {
    for (Address end = first + sizeof(Instruction); end <= last; ++end) {
      const Instruction& each = reinterpret_cast<const Instruction*>(end)[-1];
      if (end + static_cast<Address>(each.distance) !=
          reinterpret_cast<Address>(slot)) [[likely]] {
        continue;
      }
      if (each.operation != kCall && each.operation != kJump) return false;
      called = true;
    }
  }
  return called;
}

#else

bool IsOnlyCalled(const ElfImage& /*image*/, const Address* /*slot*/) {
  return false;
}

#endif

}  // namespace

std::vector<Address*> CallSlots(const ElfImage& image, std::string_view name) {
  const std::vector<Address*> linked = image.LinkageSlots(name);
  std::vector<Address*> slots = image.ImportSlots(name);
  std::erase_if(slots, [&](const Address* slot) {
    return std::ranges::count(linked, slot) == 0 && !IsOnlyCalled(image, slot);
  });
  return slots;
}

}  // namespace clguard::platform
