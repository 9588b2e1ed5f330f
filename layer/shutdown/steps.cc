#include "layer/shutdown/steps.h"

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

constinit report::Summary* so_far ABSL_GUARDED_BY(locks::steps) = nullptr;

void TakeCensus(report::Summary& summary) {
  summary.objects = objects::Census();
  if (CurrentSettings().report_every) summary.sites = objects::LargestSites();
}

report::Summary Summarise() {
  report::Summary summary;
  {
    const Guard guard(locks::steps);
    summary = *so_far;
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

void OpenSteps(std::optional<std::string> refusal) {
  const Guard guard(locks::steps);
  if (so_far == nullptr) so_far = new report::Summary;
  so_far->hooks_active = !refusal;
  so_far->hooks_reason = std::move(refusal).value_or("");
  report::SetSummarySource(Summarise);
}

void RecordStep(std::string_view name, report::Outcome outcome,
                platform::Clock::time_point start, std::string_view detail,
                std::uint64_t count) {
  report::IgnoringOom([&] {
    const Guard guard(locks::steps);
    so_far->steps.push_back(
        {name, outcome, detail, count, platform::Clock::now() - start});
  });
}

void FreezeCensus() {
  report::Summary census;
  TakeCensus(census);
  const Guard guard(locks::steps);
  so_far->objects = std::move(census.objects);
  so_far->sites = std::move(census.sites);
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
