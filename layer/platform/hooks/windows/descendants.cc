// Every way to start a process ends in kernelbase.dll's call of
// NtCreateUserProcess, which leaves the new one suspended.

#include "layer/platform/hooks/windows/descendants.h"

#include <windows.h>

#include <new>

#include "layer/platform/hooks/imports.h"
#include "layer/platform/hooks/windows/inject.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

constinit const char* layer_path = nullptr;  // Set before any hook can run.

struct CreateProcessHook {
  template <Next& kNext>
  static LONG NTAPI Call(HANDLE* process, HANDLE* thread, ULONG process_access,
                         ULONG thread_access, void* process_object,
                         void* thread_object, ULONG process_flags,
                         ULONG thread_flags, void* parameters, void* info,
                         void* attributes) {
    const LONG status = As<decltype(Call<kNext>)>(kNext)(
        process, thread, process_access, thread_access, process_object,
        thread_object, process_flags, thread_flags, parameters, info,
        attributes);
    constexpr ULONG kSuspended = 1;
    if (status >= 0 && (thread_flags & kSuspended) != 0) {
      const KeepLastError keep;
      try {
        InjectLayer(*process, Wide(layer_path));
      } catch (const std::bad_alloc&) {
        // Nothing was changed.
      }
    }
    return status;
  }
};

}  // namespace

void InjectIntoChildren(const char* layer) {
  layer_path = layer;
  const Redirection import[] = {
      {"NtCreateUserProcess", HookFor<CreateProcessHook>}};
  RedirectImports(reinterpret_cast<Address>(GetModuleHandleW(L"kernelbase")),
                  import);
}

}  // namespace clguard::platform
