#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "layer/tools/scripts/generator.h"
#include "layer/tools/scripts/model.h"
#include "layer/tools/scripts/reducer.h"

namespace clguard::scripts {
namespace {

bool HasVerb(const Script& script, Verb verb) {
  return std::ranges::count(script.steps, verb, &Step::verb) != 0;
}

// What a script has, of the things that a layer is likely to get wrong.
std::set<std::string_view> TraitsOf(const Script& script, const Model& model) {
  std::set<std::string_view> traits;
  const auto add = [&](std::string_view trait, bool holds) {
    if (holds) traits.insert(trait);
  };
  add("busy exit", model.exits_busy());
  add("unset gate", model.has_gated_work());
  std::set<std::uint32_t> user_events;
  for (const Step& step : script.steps) {
    if (step.verb == Verb::kUserEvent)
      user_events.insert(step.made.value_or(kRootDevice).id);
    const auto gates = std::ranges::count_if(
        step.after, [&](Object it) { return user_events.contains(it.id); });
    add("late handler", step.verb == Verb::kHandler && step.operands.empty());
    add("failed event", step[Option::kError] != 0);
    add("several gates", gates > 1);
    add("long list", step.after.size() > 16);
    add("gate out of order",
        gates > 0 && (model.states()[step.operands[0].id].flags & 1) != 0);
    add("freed array", step[Option::kFree] != 0);
    add("rectangle", step[Option::kRows] != 0);
    add("region", step[Option::kY] != 0);
    add("written map", step.verb == Verb::kUnmap && step[Option::kValue] != 0);
  }
  return traits;
}

TEST(Generator, ScriptsReadBackAndHaveEveryVerbAndTrait) {
  std::set<Verb> verbs;
  std::set<std::string_view> traits;
  std::uint64_t digest = 0;
  for (std::uint32_t index = 1; index <= 200; ++index) {
    const std::string text = Format(Generate(1, index));
    const Script script = Parse(text);
    ASSERT_EQ(Format(script), text);
    const Model model = Analyse(script);
    if (index % 5 != 2 && index % 5 != 4) {
      ASSERT_EQ(model.breach().reason, "") << text;
    }
    for (const Step& step : script.steps) verbs.insert(step.verb);
    traits.merge(TraitsOf(script, model));
    for (const char c : text)
      digest = digest * 31 + static_cast<unsigned char>(c);
  }
  for (int number = 0; number <= static_cast<int>(Verb::kHandler); ++number) {
    const auto verb = static_cast<Verb>(number);
    EXPECT_EQ(verbs.contains(verb), verb != Verb::kSkip) << number;
  }
  EXPECT_EQ(traits.size(), 11U) << testing::PrintToString(traits);
  // A name keeps its meaning: if the scripts change, so must their names.
  EXPECT_EQ(std::pair(GeneratedName(1, 1), digest),
            std::pair(std::string("generated-v2-1-1"),
                      std::uint64_t{9337976303787789218U}));
}

// A script with a sampler loses a race in every fourth run.
TEST(Reducer, ShrinksARace) {
  std::uint32_t index = 1;
  while (!HasVerb(Generate(1, index), Verb::kSampler)) ++index;
  for (const unsigned seed : {1U, 2U, 3U}) {
    std::mt19937 random(seed);
    const Script reduced =
        Reduce(Generate(1, index), {.failures = 8, .runs = 32},
               [&](const Script& script) {
                 return HasVerb(script, Verb::kSampler) && random() % 4 == 0
                            ? Trial::kSameFailure
                            : Trial::kOther;
               });
    EXPECT_TRUE(HasVerb(reduced, Verb::kSampler));
    EXPECT_LE(reduced.steps.size(), 4U) << Format(reduced);
  }
}

TEST(Reducer, DoesNotTurnALawfulScriptIntoAWrongOne) {
  const Script script = Parse(
      "clguard-script 1\ncontext c\nsampler s c\nretain c\nrelease c\nrelease "
      "c");
  const Script reduced =
      Reduce(script, {.failures = 1, .runs = 1}, [](const Script& it) {
        return std::ranges::count(it.steps, Verb::kRelease, &Step::verb) == 2
                   ? Trial::kSameFailure
                   : Trial::kOther;
      });
  EXPECT_FALSE(HasVerb(reduced, Verb::kSampler));
  EXPECT_TRUE(HasVerb(reduced, Verb::kRetain));
}

}  // namespace
}  // namespace clguard::scripts
