#include "layer/tools/cli/tree/sarif.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "layer/report/finding.h"
#include "layer/tools/cli/tree/sources.h"
#include "layer/tools/host/json_file.h"

namespace clguard::tools::tree {
namespace {

namespace fs = std::filesystem;

std::string UriOf(const fs::path& path) {
  std::string uri;
  for (const char letter : path.generic_string()) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = absl::ascii_isalnum(byte) ||
                       absl::StrContains("-._~/", letter) ||
                       (letter == ':' && path.is_absolute());
    uri += plain ? std::string(1, letter) : absl::StrFormat("%%%02X", byte);
  }
  if (!path.is_absolute()) return uri;
  return (uri.starts_with('/') ? "file://" : "file:///") + uri;
}

// Braces would be placeholders, and brackets links.
Json SarifText(const std::string& text) {
  return {{"text",
           absl::StrReplaceAll(
               text, {{"{", "{{"}, {"}", "}}"}, {"[", "\\["}, {"]", "\\]"}})}};
}

Json SarifLocation(const Json& frame, const fs::path& root) {
  Json location = Json::object();
  const std::string name = frame.value("file", frame.value("module", ""));
  if (!name.empty()) {
    const fs::path file = Located(name, root);
    Json& physical = location["physicalLocation"];
    physical["artifactLocation"]["uri"] = UriOf(file);
    if (file.is_relative())
      physical["artifactLocation"]["uriBaseId"] = "SRCROOT";
    if (frame.value("line", 0) > 0)
      physical["region"]["startLine"] = frame["line"];
  }
  if (const std::string function = frame.value("function", "");
      !function.empty()) {
    location["message"] = SarifText(function);
  }
  return location;
}

// Names a finding so that a CI system knows it again in a later run, after
// lines have moved, from another folder, and with other handles and counts.
class Fingerprints {
 public:
  explicit Fingerprints(fs::path root) : root_(std::move(root)) {}

  std::string Of(const Json& finding) {
    std::string text =
        Json{finding.at("kind"), finding.at("call"), finding.at("object")}
            .dump();
    std::string lines;
    for (const Json& frame : BlamedFrames(finding, root_)) {
      text += '\n' + frame.value("function", "");
      if (OriginOf(frame, root_) != Origin::kOwn) continue;
      const fs::path file = Located(frame["file"], root_);
      text += '\n' + file.generic_string() + '\n' + Code(file, frame["line"]);
      lines += frame["line"].dump() + ' ';
    }
    // Lines that read the same are told apart by their order.
    std::map<std::string, std::size_t>& twins = twins_[text];
    return absl::StrFormat(
        "%016x:%d", Fnv1a(text),
        twins.try_emplace(lines, twins.size() + 1).first->second);
  }

 private:
  // Unlike std::hash and Abseil's, it is the same in every run and build.
  static std::uint64_t Fnv1a(std::string_view text) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const char letter : text) {
      hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
    return hash;
  }

  // Without its blanks. Empty if it cannot be read.
  std::string Code(const fs::path& file, std::size_t line) {
    constexpr std::size_t kMostSourceMib = 16;
    const auto [source, is_new] = sources_.try_emplace(file);
    std::vector<std::string>& lines = source->second;
    try {
      if (is_new) {
        lines = absl::StrSplit(
            ReadTextFile((root_ / file).string(), kMostSourceMib), '\n');
      }
    } catch (const std::exception&) {
      return "";
    }
    std::string code = line - 1 < lines.size() ? lines[line - 1] : "";
    std::erase_if(code, absl::ascii_isspace);
    return code;
  }

  const fs::path root_;
  std::map<fs::path, std::vector<std::string>> sources_;
  std::map<std::string, std::map<std::string, std::size_t>> twins_;
};

Json SarifResult(const Json& finding, const char* level, const fs::path& root) {
  Json result = {{"ruleId", finding.at("kind")},
                 {"level", level},
                 {"message", SarifText(finding.at("message"))},
                 {"occurrenceCount", finding.at("count")}};
  for (const auto& [title, frames] : StacksOf(finding)) {
    Json stack = {{"message", SarifText(title)}, {"frames", Json::array()}};
    for (const Json& frame : *frames) {
      stack["frames"].push_back({{"location", SarifLocation(frame, root)}});
    }
    // The schema forbids equal ones, and these lack the frames' offsets.
    Json& stacks = result["stacks"];
    if (std::find(stacks.begin(), stacks.end(), stack) == stacks.end()) {
      stacks.push_back(std::move(stack));
    }
  }
  // GitHub refuses a result with no location.
  const std::vector<Json> blamed = BlamedFrames(finding, root);
  const std::string module = finding.at("module");
  result["locations"].push_back(SarifLocation(
      !blamed.empty() && OriginOf(blamed.front(), root) != Origin::kUnknown
          ? blamed.front()
          : Json{{"module", module.empty() ? "unknown" : module}},
      root));
  return result;
}

}  // namespace

Json ToSarif(const Json& merged, const fs::path& root) {
  Json run;
  Json driver = {{"name", "clguard"}, {"version", CLGUARD_VERSION}};
  for (const report::FindingKindInfo& kind : report::kFindingKinds) {
    driver["rules"].push_back(
        {{"id", kind.name},
         {"shortDescription", SarifText("OpenCL " + std::string(kind.name))},
         {"help", SarifText(std::string(kind.remedy) + ".")}});
  }
  run["tool"]["driver"] = std::move(driver);
  run["originalUriBaseIds"]["SRCROOT"]["uri"] = UriOf(root / "");
  run["invocations"][0]["executionSuccessful"] =
      !merged.at("processes").empty();
  run["results"] = Json::array();
  Fingerprints fingerprints(root);
  for (const auto& [list, level] :
       {std::pair("findings", "error"), std::pair("notices", "note")}) {
    for (const Json& finding : merged.at(list)) {
      Json result = SarifResult(finding, level, root);
      result["partialFingerprints"]["clguardFinding/v1"] =
          fingerprints.Of(finding);
      run["results"].push_back(std::move(result));
    }
  }
  Json sarif = {{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                {"version", "2.1.0"}};
  sarif["runs"].push_back(std::move(run));
  return sarif;
}

}  // namespace clguard::tools::tree
