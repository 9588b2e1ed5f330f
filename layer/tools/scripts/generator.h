// Makes random scripts. It knows no rule itself: it proposes steps, and keeps
// those to which the model has no objection.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_H_

#include <cstdint>
#include <string>

#include "layer/tools/scripts/script.h"

namespace clguard::scripts {

enum class Manner : std::uint8_t {
  kLawful,  // The specification requires a clean run.
  // It takes some of the model's liberties, as real programs do.
  kBold,
  // It is lawful, but releases and queries objects that it has released.
  kFaulty,
};

// The same script for the same arguments, on every system.
Script Generate(std::uint32_t seed, std::uint32_t index, Manner manner);

// The script of a search: three in five are lawful, and the others bold.
Script Generate(std::uint32_t seed, std::uint32_t index);

// Its name, which is a key in baselines. If a change to the generator or to the
// model alters a script, the edition in the name must rise.
std::string GeneratedName(std::uint32_t seed, std::uint32_t index);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_H_
