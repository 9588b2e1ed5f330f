#include "layer/tools/cli/tree/collector.h"

#include <cstdio>
#include <map>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"
#include "layer/tools/cli/tree/sarif.h"
#include "layer/tools/cli/tree/summary.h"
#include "layer/tools/host/json_file.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/reports.h"

namespace clguard::tools::tree {
namespace {

namespace fs = std::filesystem;

constexpr int kNotGuarded = 125;
// For the program's children to reach their exit, where their budget begins.
constexpr std::chrono::seconds kGrace(3);

void Tell(const std::string& message) {
  std::fprintf(stderr, "clguard: %s\n", message.c_str());
}

void StoreJson(const std::string& path, const Json& json) {
  WriteTextFile(
      path, json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace

Settings SettingsOf(const Command& command) {
  Settings settings;
  for (const SettingInfo& setting : kSettingList) {
    const std::string name = std::string(kSettingPrefix).append(setting.name);
    const auto changed = command.environment.find(name);
    const auto fault = settings.Set(name, changed != command.environment.end()
                                              ? changed->second.value_or("")
                                              : GetVariable(name));
    // The layer warns of the others. Ignoring this one would pass every run.
    if (fault && setting.name == "ERROR_EXITCODE")
      throw std::runtime_error(*fault);
  }
  return settings;
}

Collector::Collector(Options options, Command& command)
    : options_(std::move(options)), settings_(SettingsOf(command)) {
  // With %p, each process writes a report of its own.
  const std::string& pattern = settings_.report;
  if (absl::StrReplaceAll(pattern, {{"%%", ""}}).find("%p") == pattern.npos) {
    report_ = absl::StrReplaceAll(pattern, {{"%%", "%"}});
  }
  // Outside a gate, a report with no folder to go to does not stop the program.
  // The layer warns of it.
  if (options_.sarif.empty() && !options_.require_layer && !report_.empty() &&
      !fs::exists(fs::absolute(PathOf(report_)).parent_path())) {
    report_.clear();
  }
  if (report_.empty() && options_.sarif.empty() && !options_.require_layer &&
      !options_.summarise && !settings_.error_exitcode) {
    return;
  }
  for (const std::string& path : {report_, options_.sarif}) {
    if (!path.empty() && !platform::IsStream(path)) WriteTextFile(path, "");
  }
  if (!report_.empty()) command.environment["CLGUARD_REPORT"] = std::nullopt;
  if (!options_.sarif.empty())
    command.environment.try_emplace("CLGUARD_STACKS", "on");
  const fs::path folder = folder_.emplace().path();
  SendReportsTo(folder, command.environment);
  AdoptOrphans();
  if (report_.empty() || platform::IsStream(report_)) return;
  updating_ = true;
  updating_ = platform::StartThread([this, folder] {
    KeepCurrent(folder);
    updating_ = false;
  });
}

// So that the report outlasts a kill of the whole tree.
void Collector::KeepCurrent(const fs::path& folder) {
  using platform::Clock;
  constexpr Duration kSlowest = std::chrono::seconds(1);
  const Duration period =
      std::min(settings_.report_every.value_or(kSlowest), kSlowest);
  std::map<fs::path, fs::file_time_type> seen;
  for (Clock::time_point next = Clock::now() + period; !stopping_;) {
    platform::Sleep(std::chrono::milliseconds(10));
    const Clock::time_point start = Clock::now();
    if (start < next) continue;
    try {
      decltype(seen) now;
      for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
        now[file.path()] = file.last_write_time();
      }
      if (now != seen) {
        Json merged = MergeReports(folder);
        merged["complete"] = false;
        StoreJson(report_, merged);
        seen = std::move(now);
      }
    } catch (const std::exception&) {
      seen.clear();  // If the fault lasts, Conclude meets it too.
    }
    next = start + std::max<Duration>(period, 10 * (Clock::now() - start));
  }
}

void Collector::StopUpdating() {
  stopping_ = true;
  platform::WaitUntil(platform::Clock::time_point::max(),
                      [&] { return !updating_; });
}

void Collector::Close() {
  StopUpdating();
  folder_.reset();
}

void Collector::ExplainSignal(const Outcome& outcome) const {
  if (settings_.report.empty() && options_.sarif.empty() && !settings_.leaks) {
    return;
  }
  Tell(absl::StrFormat(
      "the program was ended by %s and ran no exit handlers, so its leaks, its "
      "unfinished work and the final counts of its findings are missing. %s",
      SignalName(outcome.code),
      settings_.report_every
          ? "Live objects are as of the report's last update."
          : "To see live objects by site, add --report FILE --report-every "
            "10s."));
}

Outcome Collector::Conclude(const Outcome& outcome) {
  const bool signaled = outcome.kind == Outcome::Kind::kSignaled;
  if (!folder_) {
    if (signaled) ExplainSignal(outcome);
    return outcome;
  }
  const fs::path folder = folder_->path();
  const bool all_ended =
      AwaitOrphans(signaled ? Duration::zero() : settings_.timeout + kGrace);
  StopUpdating();
  Json merged = MergeReports(folder);
  Close();
  if (!all_ended) merged["complete"] = false;
  if (!report_.empty()) StoreJson(report_, merged);
  if (!options_.sarif.empty()) {
    StoreJson(options_.sarif, ToSarif(merged, fs::current_path()));
  }

  std::uint64_t findings = 0;
  int cut_short = 0;
  int running = 0;
  for (const Json& process : merged["processes"]) {
    findings += process["findings"].get<std::uint64_t>();
    if (process["complete"].get<bool>()) continue;
    ++(!all_ended && IsRunning(process["pid"].get<std::int64_t>()) ? running
                                                                   : cut_short);
  }
  if (signaled && cut_short != 0) {
    ExplainSignal(outcome);
  } else if (cut_short != 0 && settings_.leaks) {
    Tell(
        absl::StrFormat("warning: leaks were not counted in %d of the "
                        "processes, which ran no exit handlers",
                        cut_short));
  }
  if (running != 0) {
    Tell(
        absl::StrFormat("%d of the guarded processes outlived the program, so "
                        "later findings are missing. Wait for them, or raise "
                        "--timeout.",
                        running));
  } else if (!all_ended && !signaled) {
    Tell(
        "warning: the program left processes running; what they do from now "
        "on is not counted");
  }

  const bool unguarded = options_.require_layer && merged["processes"].empty();
  const ExitCode code = settings_.error_exitcode;
  Outcome verdict = outcome;
  Cause cause = Cause::kProgram;
  if (outcome.Succeeded() && unguarded) {
    verdict.code = kNotGuarded;
    cause = Cause::kUnguarded;
  } else if (outcome.Succeeded() && code && (findings != 0 || running != 0)) {
    verdict.code = *code;
    cause = findings != 0 ? Cause::kFindings : Cause::kStillRunning;
  }
  if (options_.summarise) {
    // The layer gives a process that status by itself.
    if (findings != 0 && outcome.kind == Outcome::Kind::kExited &&
        outcome.code == code) {
      cause = Cause::kFindings;
    }
    summary_ = Summarise(merged, verdict, cause, fs::current_path());
  } else if (unguarded) {
    Tell("no process was guarded, and --require-layer was given");
  } else if (cause == Cause::kFindings) {
    Tell(absl::StrFormat("the run had %d finding%s", findings,
                         findings == 1 ? "" : "s"));
  }
  return verdict;
}

}  // namespace clguard::tools::tree
