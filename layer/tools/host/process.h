// Starting other programs and learning how they ended. The interface is
// portable; process_posix.cc and process_windows.cc implement it.

#ifndef CLGUARD_LAYER_TOOLS_HOST_PROCESS_H_
#define CLGUARD_LAYER_TOOLS_HOST_PROCESS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace clguard::tools {

// Separates the entries of PATH and OPENCL_LAYERS.
extern const char kListSeparator;

// Changes to this process's environment. No value removes the variable.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

// Windows only: a command that sets this to the layer's path is started with
// the layer in it.
inline constexpr const char* kInjectVariable = "CLGUARDRUN_INJECT";

struct Command {
  // The program, which is looked up in PATH if it names no folder, and then
  // its arguments. Never empty.
  std::vector<std::string> arguments;
  EnvironmentChanges environment;
};

struct Outcome {
  enum class Kind : std::uint8_t {
    kExited,       // `code` is the exit status.
    kSignaled,     // `code` is the signal, or on Windows the exception.
    kTimedOut,     // Killed after the timeout.
    kInterrupted,  // Killed, or never started, because of Interrupted().
    kNotStarted,   // `code` is the system's error number.
  };

  [[nodiscard]] bool Succeeded() const {
    return kind == Kind::kExited && code == 0;
  }

  Kind kind = Kind::kNotStarted;
  int code = 0;
  std::string out;  // Bytes, not always UTF-8.
  std::string err;
  std::chrono::nanoseconds elapsed{};
};

// How much of each stream is kept. The rest is read and dropped.
inline constexpr std::size_t kCaptureLimit = std::size_t{4} << 20;

// A last look at a program that is about to be killed for taking too long.
struct Inspection {
  // Asked now and then, if it is set. True is as if the time were up.
  std::function<bool()> is_due;
  std::function<void(std::int64_t process)> inspect;
};

// Runs a command in a process group of its own, with no input, and captures
// its output. When the program ends or times out, the whole group is killed.
// Any number of threads may call this at once.
Outcome RunCaptured(const Command& command, std::chrono::nanoseconds timeout,
                    const Inspection& inspection = {});

// Whether this process closes all its files but stderr, so that a pipe ends
// when the command closes it. On Windows they stay open.
enum class OwnFiles : bool { kKeep, kClose };

// Runs a command as a child on this process's terminal and streams. Signals
// sent to this process are passed on, and stay blocked afterwards. No other
// thread may take any.
Outcome RunAttached(const Command& command, OwnFiles files);

// What a detached process does for a program. It has only stderr.
struct Watcher {
  static constexpr std::chrono::milliseconds kPeriod{10};

  std::function<bool()> is_needed;  // Asked that often.
  // Once it is not, or the program has ended. It gets the program's pidfd.
  std::function<void(int)> conclude;
};

// Replaces this process with a command, as `env` does, and leaves `watcher`
// behind. Returns an outcome if the command cannot start. Returns nothing, and
// does nothing, where there can be no watcher. Call it from the only thread.
std::optional<Outcome> Become(const Command& command, const Watcher& watcher);

// From now on, a descendant whose parent ends becomes this process's child.
// AwaitOrphans returns whether all have ended in time. Windows has neither, and
// waits for nothing.
void AdoptOrphans();
bool AwaitOrphans(std::chrono::nanoseconds timeout);

bool IsRunning(std::int64_t process);

// Ends this process as `outcome` ended: with its status, or by its signal.
[[noreturn]] void ExitLike(const Outcome& outcome);

// From now on Ctrl-C, SIGTERM and SIGHUP do not end this process. They make
// Interrupted() true for good, and every RunCaptured, running or later, kills
// its children and returns kInterrupted.
void CatchInterrupts();
bool Interrupted();

// Keeps children that are expected to crash from writing core files.
void DisableCoreDumps();

// Such as "SIGSEGV".
std::string SignalName(int signal);

// Such as "exit status 3", "SIGSEGV" or "timed out".
std::string Describe(const Outcome& outcome);

// One line that runs `command` when pasted into the system's shell.
std::string ShellLine(const Command& command);

// The command that has the system's shell run `line`.
Command ShellCommand(const std::string& line);

// The value of a variable in this process, or "".
std::string GetVariable(const std::string& name);

}  // namespace clguard::tools

#endif  // CLGUARD_LAYER_TOOLS_HOST_PROCESS_H_
