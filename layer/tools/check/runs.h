// One run of a row on a device: its command, and what came of it.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_RUNS_H_
#define CLGUARD_LAYER_TOOLS_CHECK_RUNS_H_

#include <chrono>
#include <cstdint>

#include "layer/tools/check/results.h"

namespace clguard::tools::check {

struct Setup {
  const Row& row;
  const Device& device;
  bool layer = false;
  bool ignore_results = false;
  std::chrono::nanoseconds timeout{};  // The row's own time is added.
  std::uint32_t patience = 0;          // Of a script, unless it is 0.
  bool keeps_findings = false;
  bool traces_hang = false;
};

struct Played {
  Command command;
  Outcome outcome;
  scenarios::Judgement judgement;
  std::vector<Finding> findings;
  std::string backtrace;  // Or a sanitizer's report.
  std::string step;       // The last that a scenario named. Not in `outcome`.
};

// Throws std::runtime_error if the row's program cannot be run, which says
// nothing about the driver.
Played RunOnce(const Setup& setup);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_RUNS_H_
