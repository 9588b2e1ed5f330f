#include "layer/shutdown/journal.h"

#include "layer/objects/census.h"
#include "layer/objects/devices.h"
#include "layer/objects/drivers.h"
#include "layer/platform/lock.h"
#include "layer/report/log.h"

namespace clguard::shutdown {
namespace {

using platform::Guard;
using platform::Lock;

constinit report::Summary* journal = nullptr;  // Guarded by Lock::kJournal.

report::Summary Summarise() {
  report::Summary summary;
  {
    const Guard guard(Lock::kJournal);
    summary = *journal;
  }
  for (const objects::Driver& driver : objects::Drivers()) {
    summary.drivers.push_back({driver.name, driver.version_text});
  }
  if (summary.objects.empty()) summary.objects = objects::Census();
  summary.root_device_releases = objects::RootDeviceReleases();
  return summary;
}

}  // namespace

void OpenJournal(std::optional<std::string> refusal) {
  if (journal == nullptr) journal = new report::Summary;
  journal->hooks_active = !refusal;
  journal->hooks_reason = std::move(refusal).value_or("");
  report::SetSummarySource(Summarise);
}

void RecordStep(std::string_view name, report::Outcome outcome,
                platform::Clock::time_point start, std::string_view detail,
                std::uint64_t count) {
  report::Attempt([&] {
    const Guard guard(Lock::kJournal);
    journal->steps.push_back(
        {name, outcome, detail, count, platform::Clock::now() - start});
  });
}

void FreezeCensus() {
  auto census = objects::Census();
  const Guard guard(Lock::kJournal);
  journal->objects = std::move(census);
}

}  // namespace clguard::shutdown
