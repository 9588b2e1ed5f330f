#include "layer/platform/os/process.h"

#include <windows.h>

#include <array>
#include <atomic>
#include <cwchar>
#include <memory>

#include "absl/strings/str_cat.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

constinit std::atomic<bool> hurried = false;

std::error_code LastError() {
  return {static_cast<int>(GetLastError()), std::system_category()};
}

using File = std::unique_ptr<void, decltype(&CloseHandle)>;

File Open(const std::wstring& path, DWORD access, DWORD disposition) {
  const HANDLE file =
      CreateFileW(path.c_str(), access,
                  FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  nullptr, disposition, FILE_ATTRIBUTE_NORMAL, nullptr);
  return {file != INVALID_HANDLE_VALUE ? file : nullptr, CloseHandle};
}

std::error_code WriteAll(HANDLE file, std::string_view text) {
  if (file == nullptr) return LastError();
  for (DWORD written = 0; !text.empty(); text.remove_prefix(written)) {
    if (!WriteFile(file, text.data(), static_cast<DWORD>(text.size()), &written,
                   nullptr)) {
      return LastError();
    }
  }
  return {};
}

}  // namespace

const char kListSeparator = ';';

std::int64_t ProcessId() { return GetCurrentProcessId(); }

std::int64_t ParentId() { return 0; }

std::string ProgramFile() {
  const KeepLastError keep;
  return Narrow(LongText([](wchar_t* path, DWORD size) {
    return GetModuleFileNameW(nullptr, path, size);
  }));
}

std::uint64_t Milliseconds() { return GetTickCount64(); }

// An elevated process reads it too. Unlike a setuid program, it gets its
// environment from the account that it runs as.
std::vector<std::pair<std::string, std::string>> Environment() {
  std::vector<std::pair<std::string, std::string>> variables;
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(
      GetEnvironmentStringsW(), FreeEnvironmentStringsW);
  for (const wchar_t* entry = block.get(); entry != nullptr && *entry != 0;
       entry += std::wcslen(entry) + 1) {
    const std::string text = Narrow(entry);
    if (const std::size_t equals = text.find('=', 1); equals != text.npos) {
      variables.emplace_back(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

std::optional<std::string> GetVariable(const std::string& name) {
  const KeepLastError keep;
  const std::wstring wide = Wide(name);
  if (GetEnvironmentVariableW(wide.c_str(), nullptr, 0) == 0) {
    return std::nullopt;
  }
  return Narrow(LongText([&](wchar_t* value, DWORD size) {
    return GetEnvironmentVariableW(wide.c_str(), value, size);
  }));
}

// Loaders read the process's block, and no C runtime's copy of it.
void SetVariable(const std::string& name,
                 const std::optional<std::string>& value) {
  SetEnvironmentVariableW(Wide(name).c_str(),
                          value ? Wide(*value).c_str() : nullptr);
}

std::string AbsolutePath(const std::string& path) {
  const auto is_slash = [&](std::size_t at) {
    return at < path.size() && (path[at] == '\\' || path[at] == '/');
  };
  if (path.find(':') == 1 || (is_slash(0) && is_slash(1))) return path;
  // The result must end with `path`, so only its starting point is resolved.
  std::string start = Narrow(LongText([&](wchar_t* folder, DWORD size) {
    return GetFullPathNameW(is_slash(0) ? L"\\" : L".\\", size, folder,
                            nullptr);
  }));
  if (is_slash(0) && !start.empty()) start.pop_back();
  return start + path;
}

std::string PathForLoader(const std::string& path) {
  return Narrow(AsciiAlias(Wide(path)));
}

void WriteToStderr(std::string_view text) {
  const KeepLastError keep;
  const HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
  const std::wstring wide = Wide(text);
  DWORD count = 0;
  if (GetConsoleMode(stream, &count)) {
    WriteConsoleW(stream, wide.data(), static_cast<DWORD>(wide.size()), &count,
                  nullptr);
  } else if (hurried && !BlocksThreads() &&
             GetFileType(stream) == FILE_TYPE_PIPE) {
    // Nothing tells whether a pipe has room, so a thread finds out.
    static constinit std::atomic<bool> stuck = false;
    const auto deadline = Clock::now() + std::chrono::milliseconds(100);
    stuck = stuck || !RunUntil([&] { return Clock::now() >= deadline; },
                               [stream, copy = std::string(text)] {
                                 WriteAll(stream, copy);
                               });
  } else if (WriteAll(stream, text) || stream == nullptr) {
    OutputDebugStringW(wide.c_str());  // A windowed program has no stderr.
  }
}

void StopWaitingForReaders() { hurried = true; }

std::error_code AppendToFile(const std::string& path, std::string_view text,
                             IfMissing if_missing) {
  const KeepLastError keep;
  const File file =
      Open(Wide(path), FILE_APPEND_DATA,
           if_missing == IfMissing::kCreate ? OPEN_ALWAYS : OPEN_EXISTING);
  return WriteAll(file.get(), text);
}

bool IsStream(const std::string& path) {
  const KeepLastError keep;
  // Opening a pipe to ask would use up its reader. NUL and CON become \\.\NAME.
  return LongText([&](wchar_t* full, DWORD size) {
           return GetFullPathNameW(Wide(path).c_str(), size, full, nullptr);
         })
      .starts_with(L"\\\\.\\");
}

std::error_code WriteWholeFile(const std::string& path, std::string_view text) {
  const KeepLastError keep;
  std::wstring target = Wide(path);
  // A device or a pipe, such as NUL, cannot be replaced.
  if (const File old = Open(target, GENERIC_WRITE, OPEN_EXISTING);
      old && GetFileType(old.get()) != FILE_TYPE_DISK) {
    return WriteAll(old.get(), text);
  } else if (old && (GetFileAttributesW(target.c_str()) &
                     FILE_ATTRIBUTE_REPARSE_POINT) != 0) {
    target = LongText([&](wchar_t* name, DWORD size) {
      return GetFinalPathNameByHandleW(old.get(), name, size, 0);
    });
  }
  const std::wstring draft =
      target + Wide(absl::StrCat(".", CurrentThread(), ".tmp"));
  std::error_code error =
      WriteAll(Open(draft, GENERIC_WRITE, CREATE_ALWAYS).get(), text);
  if (!error &&
      !MoveFileExW(draft.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING)) {
    error = LastError();
  }
  if (error) DeleteFileW(draft.c_str());
  return error;
}

std::error_code ReadFile(const std::string& path, std::string& text,
                         std::size_t limit) {
  const KeepLastError keep;
  const File file = Open(Wide(path), GENERIC_READ, OPEN_EXISTING);
  constexpr DWORD kChunk = 4096;
  std::array<char, kChunk> chunk;
  for (DWORD count = 0;
       file && ::ReadFile(file.get(), chunk.data(), kChunk, &count, nullptr);) {
    if (count == 0) return {};
    text.append(chunk.data(), count);
    if (text.size() > limit)
      return std::make_error_code(std::errc::file_too_large);
  }
  return LastError();
}

bool ReadMemory(const void* from, void* to, std::size_t size) {
  const KeepLastError keep;
  return ReadProcessMemory(GetCurrentProcess(), from, to, size, nullptr) != 0;
}

bool IsReadable(const void* address) {
  char byte = 0;
  return ReadMemory(address, &byte, 1);
}

void EndProcess(int status) {
  // Each C runtime has streams of its own, which a stuck thread may have
  // locked.
  const auto deadline = Clock::now() + std::chrono::milliseconds(200);
  RunUntil([=] { return Clock::now() >= deadline; },
           [] {
             ForEachModule([](const Module& module) {
               void* const flush = PeImage(module.base).Export("fflush");
               if (flush != nullptr && IsCRuntime(module.path)) {
                 reinterpret_cast<int (*)(void*)>(flush)(nullptr);
               }
             });
           });
  // ExitProcess would run the destructors of the driver that hung.
  while (true) TerminateProcess(GetCurrentProcess(), static_cast<UINT>(status));
}

}  // namespace clguard::platform
