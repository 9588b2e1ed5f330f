// The results as JSON, which is also the format of a baseline.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_JSON_H_
#define CLGUARD_LAYER_TOOLS_CHECK_JSON_H_

#include <string>
#include <string_view>

#include "layer/tools/check/results.h"

namespace clguard::tools::check {

// Of the JSON, JUnit and HTML files.
inline constexpr int kFormatVersion = 1;

std::string ToJson(const Results& results);

inline constexpr std::size_t kMostResultsMib = 16;

// Reads the devices, the rows' names, the tallies and the shard. Throws a
// std::exception that names the cause.
Results ReadResults(const std::string& path);

// The same for a file that must have results. The text names the file too.
Results ReadBaseline(const std::string& path);

// Valid UTF-8 that a terminal and an XML parser both take as text: U+FFFD
// stands for any bad byte, and for any control character but tab and newline.
std::string Printable(std::string_view bytes);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_JSON_H_
