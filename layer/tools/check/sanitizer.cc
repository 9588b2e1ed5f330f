#include "layer/tools/check/sanitizer.h"

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "layer/report/glob.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/paths.h"

namespace clguard::tools::check {

void AllowForSanitizer(const std::vector<std::string>& drivers,
                       EnvironmentChanges& environment) {
  std::vector<std::string> libraries =
      absl::StrSplit(GetVariable("LD_PRELOAD"), absl::ByAnyChar(": "));
  for (const std::string& driver : drivers) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(PathOf(driver), ignored)) continue;
    for (const std::filesystem::path& it : LoadedWith(PathOf(driver))) {
      libraries.push_back(it.string());
    }
  }
  for (const std::string& library : libraries) {
    const std::string name = PathOf(library).filename().string();
    if (!name.starts_with("libasan.") && !name.starts_with("libclang_rt.asan"))
      continue;
    environment["LD_PRELOAD"] = library;
    // Most scenarios exit with objects alive, on purpose.
    const std::string given = GetVariable("LSAN_OPTIONS");
    if (!absl::StrContains(given + GetVariable("ASAN_OPTIONS"),
                           "detect_leaks")) {
      environment["LSAN_OPTIONS"] =
          "detect_leaks=0" + (given.empty() ? "" : ':' + given);
    }
    return;
  }
}

std::optional<SanitizerReport> FindSanitizerReport(const std::string& err) {
  std::optional<SanitizerReport> found;
  for (const auto piece : absl::StrSplit(err, absl::ByAnyChar("\r\n"))) {
    const std::string line(piece);
    const auto is = [&](const char* glob) {
      return report::MatchGlob(glob, line);
    };
    if (!found && is("*:*:*: runtime error: *")) {
      // It has no summary unless asked to, and its text may hold addresses.
      return SanitizerReport{
          "UndefinedBehaviorSanitizer: undefined-behavior " +
              line.substr(0, line.find(": runtime error: ")),
          err.substr(static_cast<std::size_t>(piece.data() - err.data()))};
    }
    if (!found &&
        (is("*ERROR: *Sanitizer: *") || is("*WARNING: *Sanitizer: *")))
      found.emplace();
    if (!found) continue;
    found->text += line + '\n';
    if (is("SUMMARY: *Sanitizer: *")) {
      found->summary = line.substr(line.find(' ') + 1);
      return found;
    }
  }
  return std::nullopt;
}

}  // namespace clguard::tools::check
