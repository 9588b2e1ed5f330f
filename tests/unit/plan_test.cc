#include "layer/shutdown/plan.h"

#include <gtest/gtest.h>

#include <array>

namespace clguard::shutdown {
namespace {

using platform::HeldHandlers;
using enum Rung;

std::array<bool, 4> Abilities(const Plan& plan) {
  return {plan.frees(), plan.waits_late(), plan.waits(), plan.uses_driver()};
}

TEST(Plan, EachRungTakesOneMoreAbility) {
  Plan plan;
  std::array expected = {true, true, true, true};
  EXPECT_EQ(Abilities(plan), expected);
  EXPECT_STREQ(plan.reason(), "");
  for (auto* lost = expected.begin();
       const Rung rung : {kNoFrees, kNoLateWait, kNoWaits, kNoDriver}) {
    EXPECT_TRUE(plan.LowerTo(rung, "a fact"));
    *lost++ = false;
    EXPECT_EQ(Abilities(plan), expected);
    EXPECT_EQ(plan.handlers(), HeldHandlers::kAll);
  }
}

TEST(Plan, TheOrderOfFactsDoesNotMatter) {
  std::array rungs = {kWhole, kNoFrees, kNoLateWait, kNoWaits};
  do {
    Plan plan;
    for (const Rung rung : rungs) {
      plan.LowerTo(rung, rung == kNoWaits ? "the worst" : "another");
    }
    EXPECT_EQ(Abilities(plan), (std::array{false, false, false, true}));
    EXPECT_STREQ(plan.reason(), "the worst");
  } while (std::ranges::next_permutation(rungs).found);
}

TEST(Plan, TheFirstFactOnARungIsTheReason) {
  Plan plan;
  EXPECT_TRUE(plan.LowerTo(kNoWaits, "first"));
  EXPECT_FALSE(plan.LowerTo(kNoWaits, "second"));
  EXPECT_STREQ(plan.reason(), "first");
}

TEST(Plan, HandlersAreNeverGivenBack) {
  Plan plan;
  plan.LimitHandlersTo(HeldHandlers::kStreams);
  plan.LimitHandlersTo(HeldHandlers::kShared);
  EXPECT_EQ(plan.handlers(), HeldHandlers::kStreams);
  EXPECT_TRUE(plan.frees());
}

}  // namespace
}  // namespace clguard::shutdown
