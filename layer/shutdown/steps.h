// What the shutdown has done so far, for the report. Any thread may read it.

#ifndef CLGUARD_LAYER_SHUTDOWN_STEPS_H_
#define CLGUARD_LAYER_SHUTDOWN_STEPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "layer/platform/os/threads.h"
#include "layer/report/report_files.h"

namespace clguard::shutdown {

// `refusal` says why the exit hooks are not in place.
void OpenSteps(std::optional<std::string> refusal);

// Records one step, which began at `start`. The texts have static storage.
void RecordStep(std::string_view name, report::Outcome outcome,
                platform::Clock::time_point start, std::string_view detail = "",
                std::uint64_t count = 0);

// From now on the report shows the objects that are live at this moment.
void FreezeCensus();

// Writes the last words, and returns the status to exit with.
int Conclude(int status);
int StatusFor(int status);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_STEPS_H_
