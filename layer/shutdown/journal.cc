#include "layer/shutdown/journal.h"

#include "layer/objects/blocks.h"
#include "layer/objects/census.h"
#include "layer/objects/devices.h"
#include "layer/objects/drivers.h"
#include "layer/platform/os/lock.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::shutdown {
namespace {

using platform::Guard;
namespace locks = platform::locks;

constinit report::Summary* journal ABSL_GUARDED_BY(locks::journal) = nullptr;

void TakeCensus(report::Summary& summary) {
  summary.objects = objects::Census();
  if (CurrentSettings().report_every) summary.sites = objects::LargestSites();
}

report::Summary Summarise() {
  report::Summary summary;
  {
    const Guard guard(locks::journal);
    summary = *journal;
  }
  for (const objects::Driver& driver : objects::Drivers()) {
    summary.drivers.push_back(
        {driver.name, driver.version_text,
         objects::WhyFreesAreUnseen(objects::DriverIndex(driver.platform))});
  }
  if (summary.objects.empty()) TakeCensus(summary);
  summary.root_device_releases = objects::RootDeviceReleases();
  return summary;
}

}  // namespace

void OpenJournal(std::optional<std::string> refusal) {
  const Guard guard(locks::journal);
  if (journal == nullptr) journal = new report::Summary;
  journal->hooks_active = !refusal;
  journal->hooks_reason = std::move(refusal).value_or("");
  report::SetSummarySource(Summarise);
}

void RecordStep(std::string_view name, report::Outcome outcome,
                platform::Clock::time_point start, std::string_view detail,
                std::uint64_t count) {
  report::IgnoringOom([&] {
    const Guard guard(locks::journal);
    journal->steps.push_back(
        {name, outcome, detail, count, platform::Clock::now() - start});
  });
}

void FreezeCensus() {
  report::Summary census;
  TakeCensus(census);
  const Guard guard(locks::journal);
  journal->objects = std::move(census.objects);
  journal->sites = std::move(census.sites);
}

int Conclude(int status) {
  report::IgnoringOom([] {
    report::LogRepeats();
    report::WriteReport(report::Progress::kComplete);
  });
  return StatusFor(status);
}

int StatusFor(int status) {
  const ExitCode code = CurrentSettings().error_exitcode;
  return status == 0 && code && report::FindingCount() != 0 ? *code : status;
}

}  // namespace clguard::shutdown
