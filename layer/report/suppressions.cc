#include "layer/report/suppressions.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace clguard::report {

Suppressions::Suppressions(std::string_view text) {
  absl::string_view rest(text.data(), text.size());
  absl::ConsumePrefix(&rest, "\xEF\xBB\xBF");
  if (absl::StrContains(rest, '\0')) {
    faults_.emplace_back("the file is not UTF-8 text; save it as UTF-8");
    return;
  }
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(rest, '\n')) {
    ++number;
    if (const auto fault = AddLine({line.data(), line.size()})) {
      faults_.push_back(
          absl::StrFormat("line %d: %s; the line is ignored", number, *fault));
    }
  }
}

std::optional<std::string> Suppressions::AddLine(std::string_view text) {
  // A comment starts a line or follows a space: "{lambda()#1}" is a name.
  const std::size_t comment =
      text.starts_with('#') ? 0 : std::min(text.find(" #"), text.find("\t#"));
  text = text.substr(0, comment);
  const auto line = absl::StripAsciiWhitespace({text.data(), text.size()});
  if (line.empty()) return std::nullopt;
  if (absl::StrContains(line, '\r')) {
    return "lines must end in LF or CRLF, not in CR alone";
  }

  const std::pair<std::string, absl::string_view> parts =
      absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar(" \t"), 1));
  const std::string& kind = parts.first;
  absl::string_view pattern = absl::StripAsciiWhitespace(parts.second);

  if (absl::EqualsIgnoreCase(kind, "version")) {
    if (pattern == "1") return std::nullopt;
    return "this clguard reads version 1 of the format";
  }
  Rule rule{ParseFindingKind(kind), ""};
  if (!rule.kind && kind != "*") {
    return absl::StrFormat(
        "\"%s\" is not a kind of finding; the kinds are: *, %s", kind,
        absl::StrJoin(kFindingKinds, ", ", [](std::string* out, auto info) {
          out->append(info.name);
        }));
  }
  const auto consume = [&](absl::string_view prefix) {
    if (!absl::StartsWithIgnoreCase(pattern, prefix) ||
        absl::StartsWith(pattern.substr(prefix.size()), ":")) {
      return false;
    }
    pattern = absl::StripAsciiWhitespace(pattern.substr(prefix.size()));
    return true;
  };
  rule.modules = !consume("function:");
  rule.functions = !(rule.modules && consume("module:"));
  if (pattern.empty()) {
    return "expected a kind and then function:PATTERN, module:PATTERN or *";
  }
  rule.pattern = std::string(pattern);
  rules_.push_back(std::move(rule));
  return std::nullopt;
}

bool Suppressions::Match(FindingKind kind,
                         std::span<const Frame> frames) const {
  return std::any_of(rules_.begin(), rules_.end(), [&](const Rule& rule) {
    const auto matches = [&](const Frame& frame) {
      return (rule.functions && MatchGlob(rule.pattern, frame.function)) ||
             (rule.modules &&
              (MatchGlob(rule.pattern, frame.module) ||
               MatchGlob(rule.pattern, ShortName(frame.module))));
    };
    // "*" also matches a finding that has no stack.
    return rule.kind.value_or(kind) == kind &&
           (rule.pattern == "*" ||
            std::any_of(frames.begin(), frames.end(), matches));
  });
}

// fnmatch would read the brackets in "operator[]" and the backslashes in a
// Windows path as syntax.
bool MatchGlob(std::string_view pattern, std::string_view text) {
  std::size_t at = 0;
  std::size_t star = pattern.npos;
  std::size_t resume = 0;
  for (std::size_t i = 0; i < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      resume = i;
    } else if (at < pattern.size() &&
               (pattern[at] == '?' || pattern[at] == text[i])) {
      ++at;
      ++i;
    } else if (star != pattern.npos) {
      at = star + 1;
      i = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == pattern.npos;
}

}  // namespace clguard::report
