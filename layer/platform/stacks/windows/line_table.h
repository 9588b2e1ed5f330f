// Files and lines, from the .debug_line section of DWARF 2 to 5. Windows'
// dbghelp.dll reads no DWARF, and Wine 8's none as new as GCC writes.

#ifndef CLGUARD_LAYER_PLATFORM_STACKS_WINDOWS_LINE_TABLE_H_
#define CLGUARD_LAYER_PLATFORM_STACKS_WINDOWS_LINE_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "layer/platform/stacks/symbols.h"

namespace clguard::platform {

// What is damaged or unknown in the sections is left out.
class LineTable {
 public:
  LineTable() = default;
  // The sections .debug_line and .debug_line_str.
  LineTable(std::string_view programs, std::string_view names);

  // Sets the file and the line, if it has them. `address` is the linker's.
  void Describe(std::uint64_t address, SourcePlace& place) const;

 private:
  // A stretch of code, and where its unit starts in `programs_`.
  struct Sequence {
    std::uint64_t begin, end;
    std::size_t unit;
  };

  std::string programs_, names_;
  std::vector<Sequence> sequences_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_STACKS_WINDOWS_LINE_TABLE_H_
