// Every scenario, and what a clean run of it looks like.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_CATALOG_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_CATALOG_H_

#include <cstdint>
#include <span>
#include <string_view>

namespace clguard::scenarios {

enum class Group : std::uint8_t {
  kLifetime,    // The specification's guarantees.
  kExit,        // Exits that go wrong on some driver.
  kHandles,     // Misused handles.
  kNeverWorse,  // Unusual programs that need no rescue.
  kStress,
  kHostMemory,  // Memory that dies under a command. Each sets the cure itself.
  // From here on a scenario checks many promises, from both sides.
  kOrdering,
  kVisibility,
  kStatuses,
  kFailures,
  kOwnership,
  kGrowth,
};

constexpr bool ChecksPromises(Group group) { return group >= Group::kOrdering; }

// What the OpenCL specification says about a scenario's result.
enum class Standing : std::uint8_t {
  kRequired,
  kImplementationDefined,  // It says so, or it says nothing.
  kProgramIsWrong,
};

struct Scenario {
  std::string_view name;
  std::string_view description;
  Group group;
  Standing standing;
  // The title of the section of the OpenCL API Specification that bears on it.
  std::string_view section;
  // The lines that a clean run prints, separated by newlines.
  std::string_view output;
  int status = 0;
  // The kind of finding that the layer has reason to report, if any.
  std::string_view finding = "";
  // Which program in the libexec folder holds it.
  std::string_view program = "clguard-scenario";
};

std::span<const Scenario> Catalog();

// Null if there is none.
const Scenario* FindScenario(std::string_view name);

std::string_view Name(Group group);
std::string_view Name(Standing standing);

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_CATALOG_H_
