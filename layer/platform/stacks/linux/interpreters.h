// Readers of the stacks of CPython and of a JVM. The layer links neither.

#ifndef CLGUARD_LAYER_PLATFORM_STACKS_LINUX_INTERPRETERS_H_
#define CLGUARD_LAYER_PLATFORM_STACKS_LINUX_INTERPRETERS_H_

#include <optional>
#include <vector>

#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/stacks/symbols.h"

namespace clguard::platform {

inline constexpr std::size_t kMostScriptFrames = 32;

struct Python {
  std::pair<Address, Address> extent;
  const struct PythonLayout* layout;
  void* (*this_thread)();
  const void* code_type;
};

// Nothing unless the module is a CPython whose structures are known.
std::optional<Python> AsPython(const ElfImage& image);
std::vector<SourcePlace> PythonFrames(const Python& python);

// `find_machines` is JNI_GetCreatedJavaVMs.
std::vector<SourcePlace> JavaFrames(void* find_machines);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_STACKS_LINUX_INTERPRETERS_H_
