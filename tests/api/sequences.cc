// The property test: generated scripts, played one after another in a process.
// The player checks what any driver must do. This adds what the fake driver and
// the layer promise besides.

#include <algorithm>
#include <cstdio>

#include "layer/tools/scripts/generator.h"
#include "layer/tools/scripts/player/player.h"
#include "tests/api/child.h"

namespace clguard::test {
namespace {

constexpr uint32_t kScripts = 40;

struct Faults {
  int surplus_releases = 0;
  int refused_uses = 0;
};

void PlayAndCheck(const scripts::Script& script, Faults& faults) {
  using scripts::Life;
  using scripts::Verb;
  constexpr uint32_t kPatience = 30'000;
  // The fake driver sleeps a nanosecond for each round. This is a tenth of it.
  const std::vector<scripts::Answer> answers =
      scripts::Play(script, kPatience, [] { return 100'000U; });
  const scripts::Model model = scripts::Analyse(script);
  for (size_t i = 0; i < answers.size(); ++i) {
    const scripts::Step& step = script.steps[i];
    const scripts::Note& note = model.notes()[i];
    const bool is_query = step.verb == Verb::kQuery;
    if (is_query && note.life == Life::kReleased) {
      MUST(answers[i].status != CL_SUCCESS);
      ++faults.refused_uses;
      continue;
    }
    OK(answers[i].status);
    if (step.verb == Verb::kRelease && note.life != Life::kHeld) {
      ++faults.surplus_releases;
    }
    if (is_query && note.life == Life::kHeld &&
        !model.states()[step.operands[0].id].is_released_by_callback) {
      MUST_EQ(answers[i].count, note.count);
    }
  }
}

Faults PlayGenerated(scripts::Manner manner) {
  Faults faults;
  for (uint32_t index = 1; index <= kScripts; ++index) {
    scripts::Script script =
        scripts::Generate(static_cast<uint32_t>(Parameter()), index, manner);
    // tests/unfelt judges these runs too, and sees no extension's calls.
    if (std::ranges::count(script.steps, scripts::Verb::kCommandBuffer,
                           &scripts::Step::verb) != 0) {
      continue;
    }
    script.repeat = 0;  // A sanitizer's memory does grow.
    PlayAndCheck(script, faults);
  }
  return faults;
}

}  // namespace

void RunLegalSequences() { PlayGenerated(scripts::Manner::kLawful); }

void RunIllegalSequences() {
  const Faults faults = PlayGenerated(scripts::Manner::kFaulty);
  std::printf("double-release:%d use-after-release:%d\n",
              faults.surplus_releases, faults.refused_uses);
}

}  // namespace clguard::test
