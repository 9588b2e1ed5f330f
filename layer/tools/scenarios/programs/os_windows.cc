#include <windows.h>
// These need windows.h first.
#include <psapi.h>
#include <tlhelp32.h>

#include <cstdlib>
#include <string>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/programs/scenario.h"

namespace clguard::scenarios {
namespace {

void ExpectSuccess(bool success, const char* subject) {
  if (success) return;
  const DWORD error = GetLastError();
  Fail((subject + (": Windows error " + std::to_string(error))).c_str());
}

// Windows looks beside the program first.
void* Load(const std::string& name) {
  void* const module = LoadLibraryA(name.c_str());
  ExpectSuccess(module != nullptr, name.c_str());
  return module;
}

}  // namespace

// Wine swallows a crash in a DLL's destructor, and exits with status 0.
void ExposeLateCrashes() {
  const HMODULE ntdll = GetModuleHandleA("ntdll");
  if (GetProcAddress(ntdll, "wine_get_version") == nullptr) return;
  static auto* const is_detaching = reinterpret_cast<BOOLEAN(NTAPI*)()>(
      FindSymbol(ntdll, "RtlDllShutdownInProgress"));
  AddVectoredExceptionHandler(TRUE, [](EXCEPTION_POINTERS* exception) {
    const DWORD code = exception->ExceptionRecord->ExceptionCode;
    if (code == EXCEPTION_ACCESS_VIOLATION && is_detaching()) {
      TerminateProcess(GetCurrentProcess(), code);
    }
    return LONG{EXCEPTION_CONTINUE_SEARCH};
  });
}

void* LoadModule(const char* name) {
  return Load("scenario_" + std::string(name) + ".dll");
}

void* LoadOpenClLoader() { return Load("OpenCL.dll"); }

void* FindSymbol(void* module, const char* name) {
  const FARPROC symbol = GetProcAddress(static_cast<HMODULE>(module), name);
  ExpectSuccess(symbol != nullptr, name);
  return reinterpret_cast<void*>(symbol);
}

void UnloadModule(void* module) {
  ExpectSuccess(FreeLibrary(static_cast<HMODULE>(module)), "FreeLibrary");
}

void SetVariable(const char* name, const char* value) {
  _putenv_s(name, value);
}

void LeaveFreedMemoryAlone() {}

Usage CurrentUsage() {
  PROCESS_MEMORY_COUNTERS memory{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &memory, sizeof memory);
  DWORD handles = 0;
  GetProcessHandleCount(GetCurrentProcess(), &handles);
  Usage usage{
      .resident_kib = static_cast<std::int64_t>(memory.WorkingSetSize >> 10),
      .files = handles};
  const HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread{};
  thread.dwSize = sizeof thread;
  for (BOOL more = Thread32First(snapshot, &thread); more;
       more = Thread32Next(snapshot, &thread)) {
    if (thread.th32OwnerProcessID == GetCurrentProcessId()) ++usage.threads;
  }
  CloseHandle(snapshot);
  return usage;
}

}  // namespace clguard::scenarios
