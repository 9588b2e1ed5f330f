// A file of known failures and flakes, one to a line, which people edit:
//
//   version 1
//   queue-keeps-sub-device,crash
//   compiling-*,flake
//   user-event-calls-back,fail,a CL_RUNNING callback of * never came

#ifndef CLGUARD_LAYER_TOOLS_CHECK_EXPECTATIONS_H_
#define CLGUARD_LAYER_TOOLS_CHECK_EXPECTATIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "layer/tools/check/results.h"

namespace clguard::tools::check {

// One line.
struct Expectation {
  enum class Kind : std::uint8_t { kFail, kCrash, kTimeout, kFlake, kSkip };

  [[nodiscard]] bool IsAbout(const Row& row) const;

  std::string name;  // A glob.
  Kind kind = Kind::kFail;
  std::string promise;  // A glob. Empty: any.
  std::string origin;   // The file, the line's number and its text.
};

using Expectations = std::vector<Expectation>;

// Throws std::runtime_error, which names the file, the line and the cause.
Expectations ReadExpectations(const std::vector<std::string>& paths);

// Removes the rows to skip, and warns of lines that are about no row at all.
void SkipRows(const Expectations& expectations, std::vector<Row>& rows);

// Whether the cell failed, and only in ways that the lines foresee.
bool IsExpected(const Expectations& expectations, const Row& row,
                const Cell& cell);

// Whether the line says that the cell always fails in a way that it has not.
bool IsUnexpectedPass(const Expectation& line, const Row& row,
                      const Cell& cell);

// A file under which each failure of a required result is expected.
std::string ToExpectations(const Results& results);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_EXPECTATIONS_H_
