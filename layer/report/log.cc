#include "layer/report/log.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "layer/platform/os/process.h"
#include "layer/settings.h"

namespace clguard::report {
namespace {

constinit std::atomic<bool> out_of_memory = false;
constinit std::atomic<bool> log_failed = false;

// The file is opened for each line: programs close descriptors that are not
// theirs, and a forked child has another %p.
void Write(std::string_view line) {
  const std::string& target = CurrentSettings().log;
  if (target == kLogOff) return;
  if (target != kLogStderr) {
    const std::string path = ExpandPath(target);
    const std::error_code error =
        platform::AppendToFile(path, line, platform::IfMissing::kCreate);
    if (!error) return;
    if (!log_failed.exchange(true)) {
      platform::WriteToStderr(absl::StrFormat(
          "clguard: warning: cannot write the log to %s: %s; using stderr\n",
          path, error.message()));
    }
  }
  platform::WriteToStderr(line);
}

}  // namespace

void Log(std::string_view message) {
  Write(absl::StrFormat("clguard: %s\n", message));
}

void Warn(std::string_view message) {
  Write(absl::StrFormat("clguard: warning: %s\n", message));
}

std::string ExpandPath(const std::string& pattern) {
  return absl::StrReplaceAll(
      pattern, {{"%%", "%"}, {"%p", absl::StrCat(platform::ProcessId())}});
}

void NoteOutOfMemory() {
  if (out_of_memory.exchange(true)) return;
  constexpr std::string_view kLine =
      "clguard: warning: out of memory; calls that cannot be recorded are "
      "forwarded unchecked\n";
  try {
    Write(kLine);
  } catch (const std::bad_alloc&) {
    platform::WriteToStderr(kLine);
  }
}

bool RanOutOfMemory() { return out_of_memory.load(); }

}  // namespace clguard::report
