// A lifetime script: what a program does with OpenCL's objects, line by line,
// with none of its code or data. docs/scripts.md describes the text.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_SCRIPT_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_SCRIPT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace clguard::scripts {

// Version 1 has fewer verbs and options, and is read by the same rules.
inline constexpr std::string_view kHeader = "clguard-script 2";
inline constexpr char kExtension[] = ".script";

inline constexpr std::size_t kMostScriptMib = 16;
inline constexpr std::size_t kMostSteps = 100'000;
inline constexpr std::size_t kMostListed = 256;   // Objects in one list.
inline constexpr std::size_t kMostRecorded = 64;  // In one command buffer.
inline constexpr std::uint32_t kMostThreads = 64;
inline constexpr std::uint64_t kMostMicroseconds = 60'000'000;
inline constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 40;
inline constexpr std::uint64_t kMostSide = 65'536;  // Of an image or rectangle.
// A kernel's memory arguments. It writes to the first and ignores the others.
inline constexpr std::size_t kArguments = 8;

enum class Kind : std::uint8_t {
  kDevice,
  kContext,
  kQueue,
  kBuffer,
  kImage,
  kPipe,
  kSampler,
  kSvm,
  kProgram,
  kKernel,
  kEvent,
  kCommandBuffer,
  kHandler,  // An exit handler.
};

struct Object {
  bool operator==(const Object&) const = default;

  std::uint32_t id = 0;
  Kind kind = Kind::kDevice;
};

// The device that the script is played on.
inline constexpr Object kRootDevice;

enum class Verb : std::uint8_t {
  // These make the object that they name first.
  kSubDevice,
  kContext,
  kQueue,
  kBuffer,
  kSubBuffer,
  kImage,
  kPipe,
  kSampler,
  kSvm,
  kProgram,
  kKernel,
  kUserEvent,
  kCommandBuffer,
  kAtExit,
  // Commands. They name their queue first.
  kLaunch,
  kWrite,
  kRead,
  kFill,
  kCopy,
  kMap,
  kUnmap,
  kRun,
  kMarker,
  kBarrier,
  // The rest.
  kRetain,
  kRelease,
  kQuery,
  kBuild,
  kArgument,
  kRecord,
  kFinalize,
  kSet,
  kStatus,
  kCallback,
  kDestructor,
  kFlush,
  kFinish,
  kWait,
  kPoll,
  kAwait,
  kSleep,
  kSkip,
  kExit,
  kHandler,
};

constexpr bool IsCreation(Verb verb) { return verb <= Verb::kAtExit; }
constexpr bool IsCommand(Verb verb) {
  return verb >= Verb::kLaunch && verb <= Verb::kBarrier;
}

// A line's numbers and switches. Each is 0 if the line leaves it out.
enum class Option : std::uint8_t {
  kSize,
  kOffset,
  kRows,
  kPitch,
  kTo,
  kToPitch,
  kX,
  kY,
  kWidth,
  kHeight,
  kUnits,
  kIndex,
  kFlags,
  kValue,
  kMicroseconds,
  kState,
  kBlocking,
  kNotify,
  kError,
  kFree,
};
inline constexpr std::size_t kOptionCount = 20;

struct Step {
  std::uint64_t& operator[](Option option) {
    return options[static_cast<std::size_t>(option)];
  }
  std::uint64_t operator[](Option option) const {
    return options[static_cast<std::size_t>(option)];
  }

  // Whether the call returns only when other work is done.
  [[nodiscard]] bool Waits() const;
  // Every object that it names, `made` included.
  [[nodiscard]] std::vector<Object> Names() const;

  Verb verb = Verb::kSleep;
  std::vector<Object> operands = {};
  std::optional<Object> made = {};      // Of a command, its event.
  std::vector<Object> after = {};       // A command's wait list.
  std::optional<Object> released = {};  // By a callback.
  std::array<std::uint64_t, kOptionCount> options = {};
  std::string skipped = {};  // The call that could not be recorded.
  std::uint32_t thread = 0;  // 0 is the main thread.
  bool overlaps = false;     // The next line starts without waiting for it.
  std::uint32_t line = 0;    // In the text that it was read from.
};

struct Script {
  // Objects are numbered from 1, as they are made. The root device is 0.
  [[nodiscard]] std::size_t ObjectCount() const;

  std::vector<Step> steps;
  // If not 0, it is played this often, and the process must not grow.
  std::uint32_t repeat = 0;
};

// Throws std::runtime_error, which names the line and its fault.
Script Parse(std::string_view text);

// The same for a file, which the error names too.
Script Load(const std::string& path);

// Whether a file has the first word of kHeader anywhere.
bool MentionsHeader(const std::string& path);

std::string NameOf(Object object);
std::string Format(const Step& step);

// `comment` may have several lines, and follows the first line of the script.
std::string Format(const Script& script, std::string_view comment = "");

// Leaves out the steps that are `dropped`, and those that cannot do without
// them. Objects keep their numbers.
Script Without(const Script& script, std::vector<bool> dropped);

// Numbers the objects and threads again from 1, and the lines as Format would
// with no comment.
Script Renumbered(Script script);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_SCRIPT_H_
