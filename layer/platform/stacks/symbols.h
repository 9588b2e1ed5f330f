// From code addresses, and from interpreters, to places in the source.

#ifndef CLGUARD_LAYER_PLATFORM_STACKS_SYMBOLS_H_
#define CLGUARD_LAYER_PLATFORM_STACKS_SYMBOLS_H_

#include <compare>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// What is unknown is empty, or 0.
struct SourcePlace {
  // clang-tidy takes the implied 0 for a pointer.
  // NOLINTNEXTLINE(modernize-use-nullptr)
  auto operator<=>(const SourcePlace&) const = default;

  std::string function;  // Demangled, without parameters.
  std::string file;
  int line = 0;
};

// The calls that are inlined at `address`, innermost first, and last the
// function that has it. Never empty. Reads the module's file.
std::vector<SourcePlace> SourceAt(Address address, const Module& module);

// The same, for a module that is not loaded.
std::vector<SourcePlace> SourceInFile(const std::string& path, Address offset);

struct ScriptStack {
  std::vector<SourcePlace> frames;  // Innermost first.
  // How many of the native frames are inside the script's innermost call.
  std::size_t native_depth = 0;
};

// This thread's Python or Java frames, if its native `stack` shows that one of
// those made the call. Runs none of their code and takes no GIL.
ScriptStack CaptureScriptStack(std::span<const Address> stack);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_STACKS_SYMBOLS_H_
