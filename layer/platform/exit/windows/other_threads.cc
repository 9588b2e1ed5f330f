#include "layer/platform/exit/other_threads.h"

#include <windows.h>
// This needs windows.h first.
#include <tlhelp32.h>

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "layer/platform/exit/detach_order.h"
#include "layer/platform/exit/windows/driver_threads.h"
#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

// The latest that drivers have started through their C runtime, where every
// thread has the same start address.
constinit std::array<std::atomic<DWORD>, 256> drivers_threads{};
constinit std::atomic<std::size_t> drivers_thread_count = 0;
constinit const std::vector<Address>* driver_addresses = nullptr;

struct BeginThreadHook {
  template <Next& kNext>
  static std::uintptr_t __cdecl Call(void* security, unsigned stack,
                                     void* start, void* argument,
                                     unsigned flags, unsigned* id) {
    const std::uintptr_t thread = As<decltype(Call<kNext>)>(kNext)(
        security, stack, start, argument, flags, id);
    if (thread != 0) {
      drivers_threads[drivers_thread_count++ % drivers_threads.size()] =
          GetThreadId(reinterpret_cast<HANDLE>(thread));
    }
    return thread;
  }
};

bool IsSystemOrDriver(const Module& module) {
  return absl::StartsWithIgnoreCase(module.path, SystemRoot()) ||
         std::ranges::any_of(*driver_addresses, [&](Address address) {
           return ModuleAt(address) == module;
         });
}

// 0 if it cannot be told.
Address InstructionOf([[maybe_unused]] ThreadId thread) {
#if defined(_M_X64)
  const HANDLE handle =
      OpenThread(THREAD_GET_CONTEXT, FALSE, static_cast<DWORD>(thread));
  if (handle == nullptr) return 0;
  const absl::Cleanup close = [handle] { CloseHandle(handle); };
  CONTEXT context{};
  context.ContextFlags = CONTEXT_CONTROL;
  if (GetThreadContext(handle, &context)) return context.Rip;
#endif
  return 0;
}

// Wine does not report a thread's state, so this goes by its system call.
bool IsAtWork(ThreadId thread) {
  constexpr Address kStubSize = 32;
  constexpr std::array kWaits = {
      "NtWaitForSingleObject",         "NtWaitForMultipleObjects",
      "NtWaitForAlertByThreadId",      "NtWaitForKeyedEvent",
      "NtWaitForWorkViaWorkerFactory", "NtSignalAndWaitForSingleObject",
      "NtAlpcSendWaitReceivePort",     "NtRemoveIoCompletion",
      "NtRemoveIoCompletionEx",        "NtDelayExecution"};
  const Address instruction = InstructionOf(thread);
  if (instruction == 0) return false;
  // That one has the waits for a window's messages and for a GPU.
  const std::optional<Module> module = ModuleAt(instruction);
  if (module && absl::EndsWithIgnoreCase(module->path, "\\win32u.dll")) {
    return false;
  }
  const PeImage ntdll(reinterpret_cast<Address>(GetModuleHandleW(L"ntdll")));
  return std::ranges::none_of(kWaits, [&](const char* name) {
    return instruction - reinterpret_cast<Address>(ntdll.Export(name)) <
           kStubSize;
  });
}

}  // namespace

void AwaitIdleDrivers(Clock::time_point deadline) {
  const auto is_busy = [](ThreadId thread) {
    return !MayRunProgram(thread) && IsAtWork(thread);
  };
  // Twice, since one that has been woken is still in its wait until it runs.
  for (int idle_looks = 0; Clock::now() < deadline;
       Sleep(std::chrono::milliseconds(1))) {
    idle_looks =
        std::ranges::any_of(OtherThreads(), is_busy) ? 0 : idle_looks + 1;
    if (idle_looks == 2) return;
  }
}

void WatchDriverThreads(const std::vector<Address>& drivers,
                        MayPatch may_patch) {
  driver_addresses = new std::vector(drivers);
  if (may_patch == MayPatch::kNo) return;
  const Redirection import[] = {{"_beginthreadex", HookFor<BeginThreadHook>}};
  for (const Address driver : drivers) RedirectImports(driver, import);
}

std::vector<ThreadId> OtherThreads() {
  const HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  if (snapshot == INVALID_HANDLE_VALUE) return {0};
  const absl::Cleanup close = [snapshot] { CloseHandle(snapshot); };
  std::vector<ThreadId> threads;
  THREADENTRY32 entry{};
  entry.dwSize = sizeof entry;
  for (BOOL more = Thread32First(snapshot, &entry); more;
       more = Thread32Next(snapshot, &entry)) {
    if (entry.th32OwnerProcessID == GetCurrentProcessId() &&
        entry.th32ThreadID != GetCurrentThreadId()) {
      threads.push_back(entry.th32ThreadID);
    }
  }
  return threads;
}

// Windows tells only in a snapshot of every thread of the system.
bool IsAsleep(ThreadId /*thread*/) { return true; }

bool MayRunProgram(ThreadId thread) {
  const auto id = static_cast<DWORD>(thread);
  if (id != 0 &&
      std::count(drivers_threads.begin(), drivers_threads.end(), id) != 0)
    return false;
  const HANDLE handle = OpenThread(THREAD_QUERY_INFORMATION, FALSE, id);
  if (handle == nullptr) return true;
  const absl::Cleanup close = [handle] { CloseHandle(handle); };
  const std::optional<Module> module = ModuleAt(StartAddressOf(handle));
  return !module || IsCRuntime(module->path) ||
         (module->role != Module::Role::kLayer && !IsSystemOrDriver(*module));
}

bool IsJoining(ThreadId /*thread*/, ThreadId /*other*/) { return false; }

// The layer's hook on exit comes before the C runtime's lock.
bool IsBlockedInExit(ThreadId /*thread*/) { return false; }

}  // namespace clguard::platform
