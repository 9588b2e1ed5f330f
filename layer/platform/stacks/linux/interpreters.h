// Readers of the stacks of CPython and of a JVM. The layer links neither.

#ifndef CLGUARD_LAYER_PLATFORM_STACKS_LINUX_INTERPRETERS_H_
#define CLGUARD_LAYER_PLATFORM_STACKS_LINUX_INTERPRETERS_H_

#include <optional>
#include <vector>

#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/stacks/symbols.h"

namespace clguard::platform {

inline constexpr std::size_t kMostScriptFrames = 32;

// Offsets in a 64-bit build.
struct PythonLayout {
  // Objects/lnotab_notes.txt and InternalDocs/code_objects.md describe these.
  enum Table : std::uint8_t { kOffsets, kRanges, kLocations } table_format;
  int frame;                      // In PyThreadState.
  int in_cframe;                  // Where that is a _PyCFrame; otherwise -1.
  int caller, code, instruction;  // In a frame.
  int file, name, first_line, line_table, bytecode;  // In PyCodeObject.
  int ascii_size;                                    // Of PyASCIIObject.

  int type = 8;                           // In any object.
  int byte_count = 16, bytes = 32;        // In a bytes.
  int text_length = 16, text_state = 32;  // In a str.
  int kind_bit = 2;                       // In that state.
  // Where each thread has its own copy of the bytecode: the list of copies in
  // PyCodeObject, and the index into it in a frame. Otherwise 0.
  int bytecode_copies = 0, copy_index = 0;
};

struct Python {
  std::pair<Address, Address> extent;
  PythonLayout layout;
  void* (*this_thread)();
  const void* code_type;
  int (*is_finalizing)();
  int (*has_gil)();
};

// Nothing unless the module is a CPython whose structures are known.
std::optional<Python> AsPython(const ElfImage& image);
std::vector<SourcePlace> PythonFrames(const Python& python);
std::optional<std::uint64_t> HashPythonFrames(const Python& python);

// `find_machines` is JNI_GetCreatedJavaVMs.
std::vector<SourcePlace> JavaFrames(void* find_machines);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_STACKS_LINUX_INTERPRETERS_H_
