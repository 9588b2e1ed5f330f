// Random numbers that are the same on every system. C++ leaves the order of a
// call's arguments open, so draw at most one number in each list of them.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_RANDOM_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_RANDOM_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace clguard::scripts {

// SplitMix64. The standard's distributions differ between libraries.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint32_t Below(std::size_t limit) {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return static_cast<std::uint32_t>((bits ^ bits >> 31) % limit);
  }
  bool Percent(std::uint32_t chance) { return Below(100) < chance; }
  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  template <class T>
  std::vector<T> Shuffled(std::vector<T> items) {
    for (std::size_t i = 1; i < items.size(); ++i) {
      std::swap(items[i], items[Below(i + 1)]);
    }
    return items;
  }

 private:
  std::uint64_t state_;
};

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_RANDOM_H_
