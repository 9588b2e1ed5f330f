// The process: its environment, its files and its end.

#ifndef CLGUARD_LAYER_PLATFORM_OS_PROCESS_H_
#define CLGUARD_LAYER_PLATFORM_OS_PROCESS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace clguard::platform {

// All strings are UTF-8 where the OS knows an encoding.

std::int64_t ProcessId();
// 0 on Windows.
std::int64_t ParentId();

std::string ProgramFile();

// A steady clock that all processes share. It is cheap, and so moves in steps
// of up to 16.
std::uint64_t Milliseconds();

// Names and values. Empty in a process with raised privileges, where system
// layers load too and a path in a setting would be a way in.
std::vector<std::pair<std::string, std::string>> Environment();

std::optional<std::string> GetVariable(const std::string& name);
void SetVariable(const std::string& name,
                 const std::optional<std::string>& value);

// What separates the entries of OPENCL_LAYERS.
extern const char kListSeparator;

// The path itself if the working folder cannot be read.
std::string AbsolutePath(const std::string& path);

// How to spell a library's path in OPENCL_LAYERS.
std::string PathForLoader(const std::string& path);

// A closed pipe does not end the process.
void WriteToStderr(std::string_view text);

// From now on, a write that finds a pipe full waits a moment for its reader. If
// that has stopped reading, this text and all later ones are dropped.
void StopWaitingForReaders();

enum class IfMissing : std::uint8_t { kCreate, kFail };
std::error_code AppendToFile(const std::string& path, std::string_view text,
                             IfMissing if_missing);

// Whether it is a device, a pipe or a file that is already open, such as
// /dev/stdout. What is written there cannot be taken back.
bool IsStream(const std::string& path);

// Readers see the old contents or the new, never a part. Links are followed,
// and a stream is appended to.
std::error_code WriteWholeFile(const std::string& path, std::string_view text);

// Fails with std::errc::file_too_large soon after `limit` bytes.
std::error_code ReadFile(const std::string& path, std::string& text,
                         std::size_t limit = std::size_t{1} << 20);

// Copies up to a page of memory that may not be there. Returns whether it was.
bool ReadMemory(const void* from, void* to, std::size_t size);

// Much cheaper than that.
bool IsReadable(const void* address);

// Flushes stdio and ends the process at once, from any thread.
[[noreturn]] void EndProcess(int status);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_PROCESS_H_
