#include "layer/report/report_files.h"

#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"
#include "layer/report/log.h"
#include "layer/report/run_folder.h"
#include "layer/settings.h"

namespace clguard::report {
namespace {

using platform::Clock;

// Up to so many findings, each one rewrites the report. After that, rewriting
// gets a tenth of the time, or many findings would take quadratic time.
constexpr std::size_t kFewFindings = 64;
constexpr int kPauseFactor = 9;

// These hold process ids, because a forked child inherits them.
constinit std::atomic<std::int64_t> first_process = 0;
constinit std::atomic<std::int64_t> writing_process = 0;
constinit std::atomic<std::int64_t> listed_process = 0;
constinit std::atomic<std::int64_t> concluded_process = 0;

constinit std::atomic<const std::vector<std::string>*> run_folders = nullptr;
// Ids come back, and a program keeps its id through exec.
constinit std::atomic<Clock::time_point> listed_at = Clock::time_point();
constinit std::atomic<Clock::time_point> next_rewrite = Clock::time_point();

void WarnOfFailure(const std::string& path, std::error_code error) {
  static constinit std::atomic<bool> warned = false;
  if (!error || warned.exchange(true)) return;
  Warn(absl::StrFormat("cannot write the report to %s: %s", path,
                       error.message()));
}

std::vector<std::string> RunFiles(std::string_view suffix) {
  std::vector<std::string> paths;
  if (run_folders == nullptr) return paths;
  for (const std::string& folder : *run_folders.load()) {
    paths.push_back(absl::StrFormat("%s/%020d-%d%s", folder,
                                    listed_at.load().time_since_epoch().count(),
                                    platform::ProcessId(), suffix));
  }
  return paths;
}

enum class Places : std::uint8_t { kSetting, kRunFolders, kAll };

void Write(Progress progress, Places places) {
  // One writer at a time, so that an older report never replaces a newer one.
  const std::int64_t process = platform::ProcessId();
  platform::WaitUntil(Clock::now() + std::chrono::seconds(1), [&] {
    return writing_process.exchange(process) != process;
  });
  const absl::Cleanup done = [] { writing_process = 0; };
  const Clock::time_point start = Clock::now();
  const bool last = progress == Progress::kComplete;
  if (last) concluded_process = process;

  std::vector<std::string> paths;
  if (places != Places::kSetting) {
    if (listed_process != process) listed_at = start;
    listed_process = process;
    paths = RunFiles(kReportSuffix);
  }
  // A forked child must not replace its parent's report.
  const std::string& pattern = CurrentSettings().report;
  if (!pattern.empty() && places != Places::kRunFolders &&
      (process == first_process || pattern.find("%p") != pattern.npos)) {
    std::string path = ExpandPath(pattern);
    if (last || !platform::IsStream(path)) paths.push_back(std::move(path));
  }
  if (paths.empty()) return;
  const std::string text = RenderReport(
      concluded_process == process ? Progress::kComplete : Progress::kSoFar);
  for (const std::string& path : paths) {
    WarnOfFailure(path, platform::WriteWholeFile(path, text));
  }
  next_rewrite = Clock::now() + kPauseFactor * (Clock::now() - start);
}

// This process may end without writing one.
void EmptyOldReport() {
  const std::string path = ExpandPath(CurrentSettings().report);
  if (std::string old;
      !path.empty() && !platform::IsStream(path) &&
      platform::ReadFile(path, old, 0) == std::errc::file_too_large) {
    WarnOfFailure(path, platform::WriteWholeFile(path, ""));
  }
}

void KeepCurrent(Duration period) {
  while (true) {
    platform::Sleep(std::chrono::duration_cast<std::chrono::microseconds>(
        std::max<Duration>(period, next_rewrite.load() - Clock::now())));
    if (concluded_process != 0) return;
    IgnoringOom([] { WriteReport(); });
  }
}

}  // namespace

void StartReporting() {
  first_process = platform::ProcessId();
  if (const auto list =
          platform::GetVariable(std::string(kRunFoldersVariable))) {
    run_folders = new std::vector<std::string>(
        absl::StrSplit(*list, '\n', absl::SkipEmpty()));
  }
  if (run_folders != nullptr) Write(Progress::kSoFar, Places::kRunFolders);
  EmptyOldReport();
  const Period period = CurrentSettings().report_every;
  if (!period) return;
  if (!IsReportWanted()) {
    Warn("CLGUARD_REPORT_EVERY does nothing without CLGUARD_REPORT");
  } else if (!platform::StartThread(
                 [every = *period] { KeepCurrent(every); })) {
    Warn("cannot start the thread for CLGUARD_REPORT_EVERY");
  }
}

bool IsReportWanted() {
  return run_folders != nullptr || !CurrentSettings().report.empty();
}

void WriteReport(Progress progress) {
  if (IsReportWanted()) Write(progress, Places::kAll);
}

void StoreFinding(std::size_t index, const FindingGroup& group) {
  if (concluded_process == platform::ProcessId()) return WriteReport();
  if (run_folders != nullptr) {
    if (listed_process != platform::ProcessId()) {
      Write(Progress::kSoFar, Places::kRunFolders);
    }
    const std::string line = RenderUpdate(index, group);
    for (const std::string& path : RunFiles(kUpdatesSuffix)) {
      WarnOfFailure(path, platform::AppendToFile(path, line,
                                                 platform::IfMissing::kCreate));
    }
  }
  // Leaks come all at once, just before a report.
  if (!CurrentSettings().report.empty() && group.kind != FindingKind::kLeak &&
      (index < kFewFindings || Clock::now() >= next_rewrite.load())) {
    Write(Progress::kSoFar, Places::kSetting);
  }
}

}  // namespace clguard::report
