#include <map>

#include "layer/platform/stacks/symbols.h"

namespace clguard::platform {

std::vector<SourcePlace> SourceInFile(const std::string& path, Address offset) {
  // dbghelp reads a file as if it were loaded, at any address.
  constexpr Address kSpacing = Address{1} << (sizeof(Address) == 8 ? 32 : 25);
  static auto* const bases = new std::map<std::string, Address>;
  const Address base =
      bases->try_emplace(path, (bases->size() + 1) * kSpacing).first->second;
  return SourceAt(base + offset, {path, base});
}

}  // namespace clguard::platform
