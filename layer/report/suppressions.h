// A suppressions file: lines of "KIND PATTERN", with # comments.

#ifndef CLGUARD_LAYER_REPORT_SUPPRESSIONS_H_
#define CLGUARD_LAYER_REPORT_SUPPRESSIONS_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "layer/report/finding.h"

namespace clguard::report {

class Suppressions {
 public:
  // Keeps the good lines, and describes each bad one in faults().
  explicit Suppressions(std::string_view text);

  const std::vector<std::string>& faults() const { return faults_; }

  // Whether a rule for this kind matches any frame.
  bool Match(FindingKind kind, std::span<const Frame> frames) const;

 private:
  struct Rule {
    std::optional<FindingKind> kind;  // Empty for "*".
    std::string pattern;
    bool functions = true;
    bool modules = true;
  };

  // Returns what is wrong with the line, if anything.
  std::optional<std::string> AddLine(std::string_view line);

  std::vector<Rule> rules_;
  std::vector<std::string> faults_;
};

// '*' stands for any text and '?' for any byte.
bool MatchGlob(std::string_view pattern, std::string_view text);

}  // namespace clguard::report

#endif  // CLGUARD_LAYER_REPORT_SUPPRESSIONS_H_
