#include <windows.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <memory>

#include "layer/platform/hooks/windows/inject.h"
#include "layer/platform/os/windows/win32.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/process.h"

namespace clguard::tools {
namespace {

using platform::LongText;
using platform::Narrow;
using platform::Wide;
using Clock = std::chrono::steady_clock;
using Kind = Outcome::Kind;

struct Closer {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Closer>;

constinit std::atomic<bool> interrupted = false;

// A pipe to or from a child, which inherits one end.
struct Pipe {
  enum class ChildWill : bool { kRead, kWrite };

  explicit Pipe(ChildWill use) {
    HANDLE read = nullptr;
    HANDLE write = nullptr;
    CreatePipe(&read, &write, nullptr, kSize);
    ours.reset(use == ChildWill::kRead ? write : read);
    theirs.reset(use == ChildWill::kRead ? read : write);
    SetHandleInformation(theirs.get(), HANDLE_FLAG_INHERIT,
                         HANDLE_FLAG_INHERIT);
  }

  // Takes what the pipe holds now, and returns whether there was anything.
  bool ReadInto(std::string& text) const {
    DWORD size = 0;
    std::array<char, kSize> block;
    PeekNamedPipe(ours.get(), nullptr, 0, nullptr, &size, nullptr);
    if (size == 0) return false;
    ReadFile(ours.get(), block.data(), kSize, &size, nullptr);
    text.append(block.data(),
                std::min<std::size_t>(size, kCaptureLimit - text.size()));
    return true;
  }

  static constexpr DWORD kSize = 64 << 10;
  Handle ours;
  Handle theirs;
};

// The word as a C runtime must find it on the command line, where backslashes
// are special only before a quote.
std::string Quote(const std::string& word) {
  if (!word.empty() &&
      word.find_first_of(" \t\n\v\"*?&|<>^(),;") == word.npos) {
    return word;
  }
  std::string quoted = "\"";
  std::size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') quoted.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    quoted += letter;
  }
  return quoted.append(backslashes, '\\') + '"';
}

// The text as cmd.exe must find it, to pass it on unchanged.
std::string Escape(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("\"%!^&|<>()").find(letter) != text.npos) {
      escaped += '^';
    }
    escaped += letter;
  }
  return escaped;
}

std::wstring CommandLine(const Command& command) {
  const std::vector<std::string>& words = command.arguments;
  // With /s, cmd.exe strips the outer quotes and knows no other quoting.
  const bool is_shell = words == ShellCommand(words.back()).arguments;
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    line += is_shell && &word == &words.back() ? '"' + word + '"' : Quote(word);
  }
  return Wide(line);
}

std::wstring EnvironmentBlock(const EnvironmentChanges& changes) {
  // Names have no letter case, and Windows wants them sorted.
  const auto before = [](const std::wstring& a, const std::wstring& b) {
    return CompareStringOrdinal(a.c_str(), -1, b.c_str(), -1, TRUE) ==
           CSTR_LESS_THAN;
  };
  std::map<std::wstring, std::wstring, decltype(before)> variables;
  wchar_t* const own = GetEnvironmentStringsW();
  for (const wchar_t* at = own; *at != 0; at += std::wcslen(at) + 1) {
    if (const wchar_t* equals = std::wcschr(at + 1, L'=')) {
      variables.emplace(std::wstring(at, equals), equals + 1);
    }
  }
  FreeEnvironmentStringsW(own);
  for (const auto& [name, value] : changes) {
    variables.erase(Wide(name));
    if (value) variables.emplace(Wide(name), Wide(*value));
  }
  std::wstring block;
  for (const auto& [name, value] : variables) {
    block.append(name).append(L"=").append(value).push_back(L'\0');
  }
  return block + L'\0';
}

std::optional<std::string> LayerToInject(const Command& command) {
  const auto found = command.environment.find(kInjectVariable);
  return found != command.environment.end() ? found->second : std::nullopt;
}

// A program that imported a damaged file would not start.
bool IsLayer(const std::wstring& path) {
  const HMODULE library =
      LoadLibraryExW(path.c_str(), nullptr, DONT_RESOLVE_DLL_REFERENCES);
  if (library == nullptr) return false;
  const bool is_layer = GetProcAddress(library, "clGetLayerInfo") != nullptr;
  FreeLibrary(library);
  return is_layer;
}

// Into a process that has not run yet.
void BringLayerIn(HANDLE process, const Command& command) {
  const std::optional<std::string> layer = LayerToInject(command);
  if (!layer) return;
  const char* const why_not = IsLayer(Wide(*layer))
                                  ? platform::InjectLayer(process, Wide(*layer))
                                  : "the layer's file cannot be loaded";
  static constinit std::atomic<bool> warned = false;
  if (why_not == nullptr || warned.exchange(true)) return;
  std::fprintf(stderr,
               "clguard: warning: cannot bring the layer into %s: %s. It runs "
               "as it is, guarded only if its loader obeys OPENCL_LAYERS.\n",
               command.arguments.front().c_str(), why_not);
  std::fflush(stderr);
}

// A process in a job, which ends its members when this is destroyed.
class Child {
 public:
  // Returns 0 or the system's error number.
  int Start(const Command& command, STARTUPINFOEXW startup, DWORD flags,
            DWORD job_flags) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | job_flags;
    SetInformationJobObject(job_.get(), JobObjectExtendedLimitInformation,
                            &limits, sizeof limits);
    startup.StartupInfo.cb = sizeof startup;
    PROCESS_INFORMATION started{};
    if (!CreateProcessW(nullptr, CommandLine(command).data(), nullptr, nullptr,
                        TRUE,
                        flags | CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT |
                            EXTENDED_STARTUPINFO_PRESENT,
                        EnvironmentBlock(command.environment).data(), nullptr,
                        &startup.StartupInfo, &started)) {
      return static_cast<int>(GetLastError());
    }
    process_.reset(started.hProcess);
    AssignProcessToJobObject(job_.get(), started.hProcess);
    BringLayerIn(started.hProcess, command);
    ResumeThread(Handle(started.hThread).get());
    return 0;
  }

  std::int64_t id() const { return GetProcessId(process_.get()); }

  bool EndsWithin(DWORD milliseconds) const {
    return WaitForSingleObject(process_.get(), milliseconds) == WAIT_OBJECT_0;
  }

  void Reap(Outcome& outcome) const {
    TerminateJobObject(job_.get(), 1);
    EndsWithin(INFINITE);
    DWORD code = 0;
    GetExitCodeProcess(process_.get(), &code);
    // A crash leaves its exception as the status: 0x8... or 0xC... if it is the
    // system's, 0xE... if it is a C++ or .NET one. exit(-1) gives 0xF....
    const DWORD top = code >> 28;
    outcome.kind = top == 0x8 || top == 0xC || top == 0xE ? Kind::kSignaled
                                                          : Kind::kExited;
    outcome.code = static_cast<int>(code);
  }

 private:
  Handle job_{CreateJobObjectW(nullptr, nullptr)};
  Handle process_;
};

// Lets the child inherit these streams, and none of another thread's child.
int StartOn(std::array<HANDLE, 3> streams, const Command& command,
            Child& child) {
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<char> storage(size);
  STARTUPINFOEXW startup{};
  startup.lpAttributeList =
      reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(storage.data());
  InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size);
  UpdateProcThreadAttribute(startup.lpAttributeList, 0,
                            PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams.data(),
                            sizeof streams, nullptr, nullptr);
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = streams[0];
  startup.StartupInfo.hStdOutput = streams[1];
  startup.StartupInfo.hStdError = streams[2];
  const int error = child.Start(command, startup, CREATE_NEW_PROCESS_GROUP, 0);
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  return error;
}

BOOL WINAPI NoteInterrupt(DWORD /*event*/) {
  interrupted = true;
  return TRUE;
}

}  // namespace

const char kListSeparator = ';';

std::filesystem::path SelfPath() {
  return LongText([](wchar_t* path, DWORD size) {
    return GetModuleFileNameW(nullptr, path, size);
  });
}

std::string PathForLoader(const std::filesystem::path& library) {
  return Narrow(platform::AsciiAlias(library.native()));
}

Outcome RunCaptured(const Command& command, std::chrono::nanoseconds timeout,
                    const Inspection& inspection) {
  Outcome outcome;
  if (Interrupted()) {
    outcome.kind = Kind::kInterrupted;
    return outcome;
  }
  const Clock::time_point start = Clock::now();
  Pipe in(Pipe::ChildWill::kRead);
  const Pipe out(Pipe::ChildWill::kWrite);
  const Pipe err(Pipe::ChildWill::kWrite);
  in.ours.reset();
  Child child;
  outcome.code = StartOn({in.theirs.get(), out.theirs.get(), err.theirs.get()},
                         command, child);
  if (outcome.code != 0) return outcome;

  const auto read = [&] {
    const bool got_out = out.ReadInto(outcome.out);
    return err.ReadInto(outcome.err) || got_out;
  };
  std::optional<Kind> cut_short;
  while (!cut_short && !child.EndsWithin(read() ? 0 : 20)) {
    if (Interrupted()) {
      cut_short = Kind::kInterrupted;
    } else if (Clock::now() - start > timeout ||
               (inspection.is_due && inspection.is_due())) {
      cut_short = Kind::kTimedOut;
    }
  }
  outcome.elapsed = Clock::now() - start;
  if (cut_short == Kind::kTimedOut && inspection.inspect)
    inspection.inspect(child.id());
  child.Reap(outcome);
  while (read()) {
  }
  if (cut_short) {
    outcome.kind = *cut_short;
    outcome.code = 0;
  }
  return outcome;
}

Outcome RunAttached(const Command& command, OwnFiles /*files*/) {
  // The console sends Ctrl-C to the child too, which decides what it means.
  CatchInterrupts();
  STARTUPINFOEXW startup{};
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
  startup.StartupInfo.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
  startup.StartupInfo.hStdError = GetStdHandle(STD_ERROR_HANDLE);
  Outcome outcome;
  const Clock::time_point start = Clock::now();
  // Ending this process ends the program, but not what that has started.
  Child child;
  outcome.code =
      child.Start(command, startup, 0, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK);
  if (outcome.code != 0) return outcome;
  child.EndsWithin(INFINITE);
  child.Reap(outcome);
  outcome.elapsed = Clock::now() - start;
  return outcome;
}

std::optional<Outcome> Become(const Command& /*command*/,
                              const Watcher& /*watcher*/) {
  return std::nullopt;
}

void AdoptOrphans() {}

bool AwaitOrphans(std::chrono::nanoseconds /*timeout*/) { return true; }

bool IsRunning(std::int64_t process) {
  const HANDLE handle =
      OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(process));
  if (handle == nullptr) return false;
  const bool running = WaitForSingleObject(handle, 0) == WAIT_TIMEOUT;
  CloseHandle(handle);
  return running;
}

void ExitLike(const Outcome& outcome) {
  // The statuses that `clguard run` gives on every system.
  constexpr int kCannotRun = 126;
  constexpr int kNotFound = 127;
  if (outcome.kind != Kind::kNotStarted) std::exit(outcome.code);
  const bool missing = outcome.code == ERROR_FILE_NOT_FOUND ||
                       outcome.code == ERROR_PATH_NOT_FOUND;
  std::exit(missing ? kNotFound : kCannotRun);
}

void CatchInterrupts() { SetConsoleCtrlHandler(NoteInterrupt, TRUE); }

bool Interrupted() { return interrupted; }

// Children inherit the mode, and then open no dialog when they crash.
void DisableCoreDumps() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
}

std::string SignalName(int signal) {
  std::array<char, sizeof "0x00000000"> name;
  std::snprintf(name.data(), name.size(), "0x%08X",
                static_cast<unsigned>(signal));
  return name.data();
}

std::string ShellLine(const Command& command) {
  if (LayerToInject(command)) {
    Command through_run = command;
    through_run.environment.erase(kInjectVariable);
    through_run.arguments.insert(through_run.arguments.begin(),
                                 {Narrow(SelfPath().native()), "run", "--"});
    return ShellLine(through_run);
  }
  std::string line;
  for (const auto& [name, value] : command.environment) {
    line += "set " + Escape(name + '=' + value.value_or("")) + "&& ";
  }
  // cmd.exe finds the end of the program's name only by real quotes.
  for (const std::string& word : command.arguments) {
    const bool is_program = &word == &command.arguments.front();
    line += is_program ? Quote(word) : ' ' + Escape(Quote(word));
  }
  // A shell of its own keeps the variables from outlasting the command.
  return command.environment.empty() ? line : "cmd /d /c " + Escape(line);
}

Command ShellCommand(const std::string& line) {
  return {{"cmd.exe", "/d", "/s", "/c", line}, {}};
}

std::string GetVariable(const std::string& name) {
  return Narrow(LongText([&](wchar_t* value, DWORD size) {
    return GetEnvironmentVariableW(Wide(name).c_str(), value, size);
  }));
}

}  // namespace clguard::tools
