// A driver that offers no platform. While it loads it does what the real ones
// do later: it relies on its own LLVM, and shares memory and streams with the C
// and C++ runtimes.

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>

namespace llvm {
[[gnu::visibility("default")]] int version();
}

namespace {

[[gnu::constructor]] void Start() {
  if (llvm::version() != 2 || environ == nullptr) std::abort();
  std::free(strdup(*environ));  // Allocated inside libc.
  std::string text;
  text.reserve(100);  // Allocated inside libstdc++.
  text = "the driver has LLVM 2\n";
  const std::ios_base::Init streams;
  std::cerr << text;
}

}  // namespace
