#include "layer/platform/stacks/linux/interpreters.h"

#include <algorithm>

#include "layer/platform/os/linux/quiet_io.h"
#include "layer/platform/os/lock.h"

namespace clguard::platform {
namespace {

struct Interpreters {
  std::uint64_t modules_loaded = 0;
  std::optional<Python> python;
  void* java = nullptr;
};

Interpreters FindInterpreters() {
  static constinit Interpreters known;
  Interpreters found{ModulesEverLoaded(), std::nullopt};
  {
    const Guard guard(locks::stacks);
    if (known.modules_loaded == found.modules_loaded) return known;
  }
  ForEachImage([&](const ElfImage& image) {
    if (!found.python) found.python = AsPython(image);
    if (!found.java) found.java = image.Export("JNI_GetCreatedJavaVMs");
    return true;
  });
  const Guard guard(locks::stacks);
  return known = found;
}

// How many frames lie inside the interpreter's, if it made the call.
std::optional<std::size_t> DepthInPython(const Interpreters& loaded,
                                         std::span<const Address> stack) {
  if (!loaded.python) return std::nullopt;
  const auto first = std::ranges::find_if(stack, [&](Address address) {
    return address >= loaded.python->extent.first &&
           address < loaded.python->extent.second;
  });
  if (first == stack.end()) return std::nullopt;
  return static_cast<std::size_t>(first - stack.begin());
}

}  // namespace

std::optional<ScriptHash> HashScriptStack(std::span<const Address> stack) {
  const Interpreters loaded = FindInterpreters();
  const auto depth = DepthInPython(loaded, stack);
  const auto hash = depth ? HashPythonFrames(*loaded.python) : std::nullopt;
  return hash ? std::optional(ScriptHash{*hash, *depth}) : std::nullopt;
}

ScriptStack CaptureScriptStack(std::span<const Address> stack) {
  const Interpreters loaded = FindInterpreters();
  if (const auto depth = DepthInPython(loaded, stack)) {
    const QuietIo quiet;
    return {PythonFrames(*loaded.python), *depth};
  }
  // The unwinder stops at a JVM's generated code, which is in no module. A
  // thread that came from there is in a native method, and may call the JVM.
  if (loaded.java != nullptr && !stack.empty() && !ModuleAt(stack.back())) {
    const QuietIo quiet;
    return {JavaFrames(loaded.java), stack.size() - 1};
  }
  return {};
}

}  // namespace clguard::platform
