// The two indexes of host memory, against a plain list.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "layer/platform/hooks/address_filter.h"
#include "layer/timeline/range_index.h"

namespace clguard {
namespace {

using platform::Address;

struct Range {
  Address start;
  Address end;
};

// Of any order of length, within what the filter tells apart.
Range RandomRange(std::mt19937& random) {
  const Address start = 0x7ff0'0000 + random() % (1 << 21) * 16;
  const Address longest = Address{1} << random() % 21;
  return {start, start + (1 + random() % longest) * 16};
}

TEST(Ranges, TheIndexAndTheFilterAgreeWithAList) {
  static constinit platform::AddressFilter filter;
  filter.Reserve();
  timeline::RangeIndex<Range> index;
  std::deque<Range> list;
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    Range& added =
        list.emplace_back(round % 9 == 8 ? list.back() : RandomRange(random));
    index.Add(added.start, added.end, added);
    filter.Add(added.start);
    if (list.size() > 50) {
      Range& old = list.front();
      ASSERT_TRUE(index.Remove(old.start, old.end, old));
      filter.Remove(old.start);
      list.pop_front();
    }
    Range asked = RandomRange(random);
    if (round % 4 == 0)
      asked = {added.start - (asked.end - asked.start), added.start};
    if (round % 8 == 0) asked.end += 16;
    std::ptrdiff_t found = 0;
    index.AnyOverlapping(asked.start, asked.end,
                         [&](Range&) { return ++found < 0; });
    ASSERT_EQ(found, std::ranges::count_if(list, [&](const Range& each) {
                return each.start < asked.end && each.end > asked.start;
              }));
    ASSERT_EQ(filter.MayHold(asked.start, asked.end - asked.start),
              std::ranges::any_of(list, [&](const Range& each) {
                return each.start >= asked.start && each.start < asked.end;
              }));
  }
}

}  // namespace
}  // namespace clguard
