#include "layer/tools/cli/tree/summary.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layer/tools/cli/tree/sources.h"
#include "layer/tools/host/paths.h"

namespace clguard::tools::tree {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHeading = "clguard: test summary\n";
constexpr std::size_t kMostPlaces = 10;  // Of each kind.
constexpr std::size_t kMostFrames = 4;

std::string Row(const char* name, const std::string& text) {
  return absl::StrFormat("  %-10s %s\n", name, text);
}

std::string FrameText(const Json& frame, const fs::path& root) {
  const std::string function = frame.value("function", "");
  const std::string where =
      OriginOf(frame, root) == Origin::kUnknown
          ? PathOf(frame.value("module", "")).filename().string() + '+' +
                frame.value("offset", "")
          : absl::StrFormat("%s:%d", Located(frame["file"], root).string(),
                            frame["line"].get<int>());
  return function.empty() ? where : where + " in " + function;
}

// Such as "leak: buffer", and the frames on lines of their own.
std::string Place(const Json& finding, const fs::path& root) {
  const std::string call = finding.at("call");
  const std::string object = finding.at("object");
  const std::vector<Json> frames = BlamedFrames(finding, root);
  if (frames.empty()) return finding.at("message");
  std::string text = finding["kind"].get<std::string>() + ": ";
  text += call == "exit" || call == "running" ? object
          : object.empty()                    ? call
                                              : call + ", " + object;
  for (std::size_t i = 0; i < frames.size() && i < kMostFrames; ++i) {
    // The outermost is the likeliest to be the test.
    const Json& frame = i + 1 == kMostFrames ? frames.back() : frames[i];
    text +=
        (i == 0 ? "\n        at " : "\n        from ") + FrameText(frame, root);
  }
  // Whoever made the object may be innocent.
  for (const Json& retain : finding.value("retains", Json::array())) {
    const std::vector<Json> by =
        BlamedFrames({{"retains", Json::array({retain})}}, root);
    if (!by.empty() && by.front() != frames.front()) {
      text += "\n        retained at " + FrameText(by.front(), root);
    }
  }
  return text;
}

// Such as "3 (1 double-release, 2 leak)", or "none".
std::string Tally(const Json& list) {
  std::map<std::string, std::uint64_t> kinds;
  std::uint64_t total = 0;
  for (const Json& finding : list) {
    // Growth is one event, whose count is of the objects.
    const std::uint64_t count = finding.at("kind") == "growth"
                                    ? 1
                                    : finding.at("count").get<std::uint64_t>();
    kinds[finding["kind"]] += count;
    total += count;
  }
  if (total == 0) return "none";
  return absl::StrFormat(
      "%d (%s)", total,
      absl::StrJoin(kinds, ", ", [](std::string* out, const auto& kind) {
        absl::StrAppendFormat(out, "%d %s", kind.second, kind.first);
      }));
}

std::string Places(const Json& findings, const fs::path& root) {
  struct Kind {
    std::vector<std::pair<std::string, std::uint64_t>> places;
    std::uint64_t unlisted = 0;
  };
  std::map<std::string, Kind> kinds;
  for (const Json& finding : findings) {
    Kind& kind = kinds[finding.at("kind")];
    const auto count = finding.at("count").get<std::uint64_t>();
    std::string place = Place(finding, root);
    const auto same = std::ranges::find_if(
        kind.places, [&](const auto& each) { return each.first == place; });
    if (same != kind.places.end()) {
      same->second += count;
    } else if (kind.places.size() < kMostPlaces) {
      kind.places.emplace_back(std::move(place), count);
    } else {
      kind.unlisted += count;
    }
  }
  std::string text;
  for (const auto& [name, kind] : kinds) {
    for (const auto& [place, count] : kind.places) {
      absl::StrAppendFormat(&text, "    %d %s\n", count, place);
    }
    if (kind.unlisted != 0) {
      absl::StrAppendFormat(&text, "    %d %s elsewhere; --report lists all\n",
                            kind.unlisted, name);
    }
  }
  return text;
}

std::string Processes(const Json& processes) {
  int with_findings = 0;
  int incomplete = 0;
  for (const Json& process : processes) {
    with_findings += process.at("findings") != 0;
    incomplete += !process.at("complete").get<bool>();
  }
  std::string text = absl::StrFormat("%d guarded", processes.size());
  if (with_findings != 0) {
    absl::StrAppendFormat(&text, ", %d with findings", with_findings);
  }
  if (incomplete != 0) {
    absl::StrAppendFormat(&text, ", %d not followed through exit", incomplete);
  }
  return text;
}

std::string Status(const Outcome& verdict, Cause cause, bool any_finding) {
  const std::string code = std::to_string(verdict.code);
  if (verdict.Succeeded()) {
    return any_finding ? "0, because --error-exitcode lets findings pass"
                       : "0, because the command passed with no findings";
  }
  switch (cause) {
    case Cause::kFindings:
      return code + ", because of the findings";
    case Cause::kUnguarded:
      return code + ", because no process was guarded";
    case Cause::kStillRunning:
      return code + ", because a guarded process is still running";
    case Cause::kProgram:
      break;
  }
  if (verdict.kind == Outcome::Kind::kNotStarted) {
    return "failed, because the command could not be started: " +
           Describe(verdict);
  }
  if (verdict.kind != Outcome::Kind::kExited) {
    return Describe(verdict) + ", which ended the command";
  }
  return code + ", because the command failed with it";
}

}  // namespace

std::string Summarise(const Json& merged, const Outcome& verdict, Cause cause,
                      const fs::path& root) {
  const Json& findings = merged.at("findings");
  std::string text = kHeading +
                     Row("processes", Processes(merged.at("processes"))) +
                     Row("findings", Tally(findings)) + Places(findings, root);
  if (!merged.at("notices").empty()) {
    text += Row("notices", Tally(merged["notices"]));
  }
  if (merged.at("suppressed") != 0) {
    text += Row("suppressed", merged["suppressed"].dump());
  }
  return text + Row("status", Status(verdict, cause, !findings.empty()));
}

std::string SummariseError(const Outcome& verdict, const std::string& error) {
  return kHeading + Row("status", absl::StrFormat("%d, because of an error: %s",
                                                  verdict.code, error));
}

}  // namespace clguard::tools::tree
