// What a mingw build keeps in the module's own file: a COFF symbol table unless
// it was stripped, and DWARF if it was compiled with -g.

#ifndef CLGUARD_LAYER_PLATFORM_STACKS_WINDOWS_GNU_SYMBOLS_H_
#define CLGUARD_LAYER_PLATFORM_STACKS_WINDOWS_GNU_SYMBOLS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "layer/platform/stacks/windows/line_table.h"

namespace clguard::platform {

class GnuSymbols {
 public:
  // Loads no library, and does not keep the file open. One that cannot be read,
  // or is larger than 4 GiB, has no symbols.
  explicit GnuSymbols(const std::string& path);

  // By the offset from the module's base.
  SourcePlace At(Address offset) const;

 private:
  void Read(std::string_view file);

  // By where each starts. An empty name marks the end of a section.
  std::map<Address, std::string> functions_;
  std::uint64_t linked_base_ = 0;
  LineTable lines_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_STACKS_WINDOWS_GNU_SYMBOLS_H_
