// Finds the ranges of addresses that overlap another.

#ifndef CLGUARD_LAYER_TIMELINE_RANGE_INDEX_H_
#define CLGUARD_LAYER_TIMELINE_RANGE_INDEX_H_

#include <bit>
#include <cstdint>
#include <set>
#include <tuple>

#include "layer/platform/os/modules.h"

namespace clguard::timeline {

// Ranges are sorted by the order of their length and then by their start, so
// within one order a search knows how far back to begin. Nothing here frees
// memory: the caller takes a removed node away.
template <class Item>
class RangeIndex {
 public:
  using Address = platform::Address;
  using Key = std::tuple<int, Address, Address, Item*>;
  using Node = typename std::set<Key>::node_type;

  // A range is not empty.
  void Add(Address start, Address end, Item& item) {
    keys_.insert(KeyOf(start, end, item));
  }
  void Add(Node node) { keys_.insert(std::move(node)); }
  [[nodiscard]] Node Remove(Address start, Address end, Item& item) {
    return keys_.extract(KeyOf(start, end, item));
  }

  // Stops at the first for which `predicate` is true.
  bool AnyOverlapping(Address from, Address to, auto predicate) const {
    for (auto at = keys_.begin(); at != keys_.end();) {
      const auto [order, start, end, item] = *at;
      const Address longest = UINTPTR_MAX >> order;
      if (start >= to) {
        at = keys_.lower_bound({order + 1, 0, 0, nullptr});
      } else if (from > longest && start < from - longest) {
        at = keys_.lower_bound({order, from - longest, 0, nullptr});
      } else if (end <= from) {
        at = keys_.lower_bound({order, start, from + 1, nullptr});
      } else if (predicate(*item)) {
        return true;
      } else {
        ++at;
      }
    }
    return false;
  }

 private:
  static Key KeyOf(Address start, Address end, Item& item) {
    return {std::countl_zero(end - start), start, end, &item};
  }

  std::set<Key> keys_;
};

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_RANGE_INDEX_H_
