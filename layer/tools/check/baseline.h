// Comparing results with those of an earlier run.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_BASELINE_H_
#define CLGUARD_LAYER_TOOLS_CHECK_BASELINE_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "layer/tools/check/results.h"

namespace clguard::tools::check {

// A result that differs from its baseline is rerun until it has this many runs.
inline constexpr int kRunsToConfirm = 5;

// For each device, the index of the earlier device that it most likely is. An
// update may rename a device, its platform, or both.
std::vector<std::optional<std::size_t>> MatchDevices(
    const std::vector<Device>& devices, const std::vector<Device>& earlier);

// Fills in `earlier_devices`, `missing` and each cell's `baseline`. Returns the
// devices of the baseline that are not among the results. Throws
// std::runtime_error if that is all of them.
std::vector<Device> AttachBaseline(const Results& baseline, Results& results);

Change Compare(const Tally& before, const Tally& now, const Row& row);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_BASELINE_H_
