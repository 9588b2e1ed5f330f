#ifndef TESTS_WINDOWS_CRASH_TRAP_H_
#define TESTS_WINDOWS_CRASH_TRAP_H_

#include <windows.h>

namespace clguard::test {

// Wine swallows a crash in a DLL's destructor and exits with status 0. This
// makes it the process's status, as on Windows.
inline void* TrapCrashes() {
  return AddVectoredExceptionHandler(TRUE, [](EXCEPTION_POINTERS* exception) {
    const DWORD code = exception->ExceptionRecord->ExceptionCode;
    if (code == EXCEPTION_ACCESS_VIOLATION) {
      TerminateProcess(GetCurrentProcess(), code);
    }
    return LONG{EXCEPTION_CONTINUE_SEARCH};
  });
}

}  // namespace clguard::test

#endif  // TESTS_WINDOWS_CRASH_TRAP_H_
