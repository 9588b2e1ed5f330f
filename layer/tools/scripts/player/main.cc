// clguard-player: plays one script, as protocol.h describes.

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

#include "layer/tools/scenarios/programs/rig.h"
#include "layer/tools/scripts/generator.h"
#include "layer/tools/scripts/player/player.h"

namespace clguard::scripts {
namespace {

constexpr int kUsageError = 2;

std::uint32_t ToNumber(const std::string& text) {
  return static_cast<std::uint32_t>(std::stoul(text));
}

std::uint32_t Measure() {
  scenarios::rig.Create();
  scenarios::rig.Calibrate();
  scenarios::rig.Release();
  return static_cast<std::uint32_t>(
      std::min(scenarios::rig.rounds_per_millisecond, 1e9));
}

std::uint32_t Speed() {
  const char* const given = std::getenv(kSpeedVariable);
  return given != nullptr ? ToNumber(given) : Measure();
}

int Main(const std::vector<std::string>& words) {
  const char* const given = std::getenv(kPatienceVariable);
  const std::uint32_t patience =
      given != nullptr ? ToNumber(given) : kDefaultPatience;
  if (words == std::vector<std::string>{kSpeedFlag}) {
    scenarios::Say(std::to_string(Measure()).c_str());
    std::_Exit(0);
  } else if (words.size() == 1 && !words[0].starts_with("--")) {
    Play(Load(words[0]), patience, Speed);
  } else if (words.size() == 3 &&
             (words[0] == kGeneratedFlag || words[0] == kPrintFlag)) {
    const std::uint32_t seed = ToNumber(words[1]);
    const std::uint32_t index = ToNumber(words[2]);
    const Script script = Generate(seed, index);
    if (words[0] == kPrintFlag) {
      const std::string comment =
          GeneratedName(seed, index) + ": " +
          std::string(Name(Analyse(script).breach().standing));
      std::fputs(Format(script, comment).c_str(), stdout);
    } else {
      Play(script, patience, Speed);
    }
  } else {
    std::fprintf(stderr, "usage: %s FILE | %s | {%s|%s} SEED INDEX\n", kPlayer,
                 kSpeedFlag, kGeneratedFlag, kPrintFlag);
    return kUsageError;
  }
  return 0;
}

}  // namespace
}  // namespace clguard::scripts

int main(int argc, char** argv) {
  try {
    return clguard::scripts::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", clguard::scripts::kPlayer, error.what());
    return clguard::scripts::kUsageError;
  }
}
