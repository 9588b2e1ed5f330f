// Drivers that are built with a sanitizer.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_SANITIZER_H_
#define CLGUARD_LAYER_TOOLS_CHECK_SANITIZER_H_

#include <optional>
#include <string>
#include <vector>

#include "layer/tools/host/process.h"

namespace clguard::tools::check {

// If AddressSanitizer's runtime is preloaded, or one of `drivers` links it,
// sets LD_PRELOAD to it alone, and the options that scenarios need.
void AllowForSanitizer(const std::vector<std::string>& drivers,
                       EnvironmentChanges& environment);

struct SanitizerReport {
  // Such as "AddressSanitizer: heap-use-after-free queue.c:7 in flush". It is
  // the same in each run.
  std::string summary;
  std::string text;
};

// The first report in what a process wrote to stderr.
std::optional<SanitizerReport> FindSanitizerReport(const std::string& err);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_SANITIZER_H_
