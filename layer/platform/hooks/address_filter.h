// Tells, with no lock, that a stretch of memory holds none of a set of
// addresses. It is a bitmap of 16-byte cells, under three coarser ones for long
// stretches. Each wraps around, so a yes may be wrong.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_ADDRESS_FILTER_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_ADDRESS_FILTER_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "layer/platform/os/atomics.h"
#include "layer/platform/os/modules.h"

namespace clguard::platform {

// Relaxed throughout: whatever orders a free after the call that added the
// address orders these too.
class AddressFilter {
 public:
  // The caller keeps these three from running at once. Reserve comes first, and
  // may throw std::bad_alloc. Only the pages in use become resident.
  void Reserve() {
    if (counts_ != nullptr) return;
    counts_ = static_cast<std::uint32_t*>(
        std::calloc(kAllWords * 64, sizeof *counts_));
    if (counts_ == nullptr) throw std::bad_alloc();
  }
  void Add(Address address) { Count(address, 1); }
  void Remove(Address address) { Count(address, -1); }

  bool IsEmpty() const { return size_() == 0; }

  [[gnu::always_inline]] bool MayHold(Address start, std::size_t size) const {
    const Address last = start + size - 1;
    return size <= Address{64} << Shift(0) ? Any<0>(start, last)
                                           : AnyInLong(start, last);
  }

 private:
  static constexpr int kLevels = 4;
  static constexpr std::size_t kFineWords = 65536;
  static constexpr std::size_t kCoarseWords = 2048;
  static constexpr std::size_t kAllWords = kFineWords + 3 * kCoarseWords;

  static constexpr std::size_t Place(int level, Address word) {
    return level == 0
               ? word % kFineWords
               : kAllWords - static_cast<std::size_t>(level) * kCoarseWords +
                     word % kCoarseWords;
  }
  static constexpr int Shift(int level) { return 4 + 6 * level; }

  template <int kLevel>
  [[gnu::always_inline]] bool Any(Address first, Address last) const {
    constexpr int kShift = Shift(kLevel);
    const Address from = first >> kShift;
    const Address to = last >> kShift;
    std::uint64_t mask = UINT64_MAX << from % 64;
    for (Address word = from / 64; word <= to / 64; ++word, mask = UINT64_MAX) {
      std::uint64_t bits = bits_[Place(kLevel, word)]() & mask;
      if (word == to / 64) bits &= UINT64_MAX >> (63 - to % 64);
      for (; bits != 0; bits &= bits - 1) {
        if constexpr (kLevel == 0) {
          return true;
        } else {
          const Address cell =
              word * 64 + static_cast<Address>(std::countr_zero(bits));
          if (Any<kLevel - 1>(std::max(first, cell << kShift),
                              std::min(last, ((cell + 1) << kShift) - 1))) {
            return true;
          }
        }
      }
    }
    return false;
  }

  [[gnu::noinline]] bool AnyInLong(Address first, Address last) const {
    if (last - first < Address{128} << Shift(1)) return Any<1>(first, last);
    if (last - first < Address{128} << Shift(2)) return Any<2>(first, last);
    return Any<3>(first, last);
  }

  void Count(Address address, int step) {
    size_.Set(size_() + static_cast<std::size_t>(step));
    for (int level = 0; level < kLevels; ++level) {
      const Address cell = address >> Shift(level);
      const std::size_t place = Place(level, cell / 64);
      std::uint32_t& count = counts_[place * 64 + cell % 64];
      count += static_cast<std::uint32_t>(step);
      const std::uint64_t bit = std::uint64_t{1} << cell % 64;
      auto& word = bits_[place];
      word.Set(count != 0 ? word() | bit : word() & ~bit);
    }
  }

  Relaxed<std::size_t> size_;
  std::uint32_t* counts_ = nullptr;  // For each bit.
  std::array<Relaxed<std::uint64_t>, kAllWords> bits_{};
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_ADDRESS_FILTER_H_
