// Runs the cells of the matrix, several at a time.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_MATRIX_H_
#define CLGUARD_LAYER_TOOLS_CHECK_MATRIX_H_

#include <chrono>
#include <functional>
#include <string_view>

#include "layer/tools/check/results.h"

namespace clguard::tools::check {

struct Limits {
  int jobs = 1;
  std::chrono::nanoseconds timeout{};  // Of one run.
  bool backtraces = false;
};

// Runs each cell until it has had `runs_wanted(cell)` runs in all, or until an
// interrupt. `activity` labels the progress bar. A run that is out of time, and
// could so fail the check, counts only if it is so again, alone and with more.
void RunCells(Results& results, const Limits& limits, std::string_view activity,
              const std::function<int(const Cell&)>& runs_wanted);

// Repeats the crashes, and the hangs that have no backtrace yet, for a
// debugger, unless the baseline has them too. Those runs are not counted.
void AddBacktraces(Results& results, const Limits& limits);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_MATRIX_H_
