// Counts what the program has not released.

#ifndef CLGUARD_LAYER_OBJECTS_CENSUS_H_
#define CLGUARD_LAYER_OBJECTS_CENSUS_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "layer/objects/record.h"
#include "layer/report/json_report.h"

namespace clguard::objects {

// One entry per type, root devices aside.
std::vector<report::Summary::Objects> Census();

// The largest first, and at most 100.
std::vector<report::Summary::Site> LargestSites();

// Hears of a creation, and gives a notice if live objects have passed a mark.
void WatchGrowth(const Record& record, report::StackId made);

// An object that the program has not released, or the mappings that one stack
// made and that it has not unmapped.
struct Leftover {
  WeakRef object;  // None for mappings.
  Type type = Type::kMapping;
  report::StackId made = report::kNoStack;
  std::uint64_t count = 0;     // References, or mappings.
  bool only_retained = false;  // Whoever is blamed did not make it.
};
std::vector<Leftover> Leftovers();

// One finding per type and place of creation.
void ForEachLeak(std::span<const Leftover> leftovers, std::string_view call,
                 std::string_view action,
                 absl::FunctionRef<void(const report::Finding&)> visit);
void ReportLeaks();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_CENSUS_H_
