// Call stacks. Each distinct one is stored once and known by a small number.

#ifndef CLGUARD_LAYER_REPORT_STACKS_H_
#define CLGUARD_LAYER_REPORT_STACKS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "layer/platform/os/threads.h"

namespace clguard::report {

using StackId = std::uint16_t;
inline constexpr StackId kNoStack = 0;
inline constexpr StackId kLastStack = 32768;

struct Frame {
  std::uintptr_t address = 0;  // 0 for a frame of Python or Java.
  std::string function;  // Empty if unknown, like the module and the file.
  std::string module;
  std::uintptr_t offset = 0;  // Of the call instruction, for addr2line.
  std::string file = "";
  int line = 0;
  bool inlined = false;  // Into the next frame.
  // Not shown: it is below main, or in or below an interpreter.
  bool folded = false;
};

// The caller's stack, or kNoStack once the store is full.
StackId CaptureStack();

// While it lasts, that is this thread's answer. kNoStack has it look again.
class KnownStack {
 public:
  explicit KnownStack(StackId stack) : outer_(std::exchange(known_, stack)) {}
  ~KnownStack() { known_ = outer_; }
  KnownStack(const KnownStack&) = delete;
  KnownStack& operator=(const KnownStack&) = delete;

 private:
  friend StackId CaptureStack();
  static inline constinit thread_local StackId known_ CLGUARD_FAST_TLS =
      kNoStack;
  const StackId outer_;
};

// The program's own call, without names. Empty for kNoStack.
Frame CallSite(StackId stack);

// Any frames of Python or Java, and then the native ones from the program's
// call outwards. It costs file reads.
std::vector<Frame> Resolve(StackId stack);

// Greater for a call `one` that is closer to `other` in the program's call
// tree: how few frames of `other` it does not share, and then how few of its
// own.
std::pair<int, int> Kinship(StackId one, StackId other);

// Indented lines, each starting with a newline. Nothing if there are no frames.
std::string FormatStack(std::string_view title, std::span<const Frame> frames);

// A module's file name.
std::string_view ShortName(std::string_view path);

}  // namespace clguard::report

#endif  // CLGUARD_LAYER_REPORT_STACKS_H_
