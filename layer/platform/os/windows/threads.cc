#include "layer/platform/os/threads.h"

#include <windows.h>
// This needs windows.h first.
#include <winternl.h>

#include <atomic>
#include <memory>

#include "layer/platform/exit/windows/driver_threads.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

using namespace std::chrono_literals;

DWORD WINAPI RunWork(void* argument) {
  using Work = std::function<void()>;
  (*std::unique_ptr<Work>(static_cast<Work*>(argument)))();
  return 0;
}

HANDLE Start(std::function<void()> work) {
  if (BlocksThreads()) return nullptr;
  auto* const argument = new std::function<void()>(std::move(work));
  // The default is the program's own size, which may be too small for a driver.
  constexpr SIZE_T kStack = SIZE_T{8} << 20;
  const HANDLE thread =
      CreateThread(nullptr, kStack, RunWork, argument,
                   STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread == nullptr) delete argument;
  return thread;
}

constinit std::atomic<void (*)(void*)> end_handler = nullptr;
constinit thread_local void* end_value = nullptr;

// Also runs when a fiber is deleted, perhaps by another thread.
void NTAPI OnFiberEnd(void* value) {
  if (!IsDetaching() && value == end_value) end_handler.load()(value);
}

// Looked up under the loader's lock, so that no call has to wait for it.
auto* const kQueryThread = FunctionOf<decltype(NtQueryInformationThread)>(
    GetModuleHandleW(L"ntdll"), "NtQueryInformationThread");

}  // namespace

bool IsDetaching() {
  // A static's guard would be a lock. This DLL's constructor makes the first
  // call, before any other thread can.
  using Query = BOOLEAN NTAPI();
  static constinit Query* in_progress = nullptr;
  if (in_progress == nullptr) [[unlikely]] {
    in_progress = FunctionOf<Query>(GetModuleHandleW(L"ntdll"),
                                    "RtlDllShutdownInProgress");
  }
  return in_progress() != FALSE;
}

bool BlocksThreads() {
  // winternl.h leaves PEB::LoaderLock out. Debuggers and AuxUlib rely on its
  // place, which is the same in every version of Windows NT.
  constexpr std::size_t kLoaderLock = sizeof(void*) == 8 ? 0x110 : 0xa0;
  const auto* const process =
      reinterpret_cast<const char*>(NtCurrentTeb()->ProcessEnvironmentBlock);
  const auto* const lock =
      *reinterpret_cast<const CRITICAL_SECTION* const*>(process + kLoaderLock);
  return reinterpret_cast<std::uintptr_t>(lock->OwningThread) ==
         GetCurrentThreadId();
}

ThreadId CurrentThread() { return GetCurrentThreadId(); }

Address StartAddressOf(HANDLE thread) {
  constexpr auto kStartAddress = static_cast<THREADINFOCLASS>(9);
  Address start = 0;
  kQueryThread(thread, kStartAddress, &start, sizeof start, nullptr);
  return start;
}

std::pair<std::uintptr_t, std::size_t> OwnStack() {
  MEMORY_BASIC_INFORMATION used{};
  VirtualQuery(&used, &used, sizeof used);
  const auto lowest = reinterpret_cast<std::uintptr_t>(used.AllocationBase);
  return {lowest, reinterpret_cast<std::uintptr_t>(used.BaseAddress) +
                      used.RegionSize - lowest};
}

bool IsMainThread() {
  const auto program = reinterpret_cast<Address>(GetModuleHandleW(nullptr));
  return StartAddressOf(GetCurrentThread()) == PeImage(program).Entry();
}

bool StartThread(std::function<void()> work) {
  const HANDLE thread = Start([work = std::move(work)] {
    work();
    // A thread that is killed as it ends may be inside the heap.
    if (threads_will_die) ::Sleep(INFINITE);
  });
  if (thread != nullptr) CloseHandle(thread);
  return thread != nullptr;
}

bool RunUntil(const std::function<bool()>& give_up,
              std::function<void()> work) {
  const HANDLE thread = Start(std::move(work));
  if (thread == nullptr) return false;
  bool ended = false;
  do {
    ended = WaitForSingleObject(thread, 10) == WAIT_OBJECT_0;
  } while (!ended && !give_up());
  CloseHandle(thread);
  return ended;
}

void AtThreadEnd(void (*handler)(void*), void* value) {
  // A fiber's callback runs before the thread's thread_locals are freed.
  const KeepLastError keep;
  static const DWORD slot = FlsAlloc(OnFiberEnd);
  end_handler = handler;
  end_value = value;
  FlsSetValue(slot, value);
}

void FenceOtherThreads() { FlushProcessWriteBuffers(); }

void Sleep(std::chrono::microseconds time) {
  // The shortest sleep lasts until the next timer tick, up to 16 ms.
  if (time < 100us) {
    SwitchToThread();
  } else {
    ::Sleep(static_cast<DWORD>(
        std::chrono::ceil<std::chrono::milliseconds>(time).count()));
  }
}

}  // namespace clguard::platform
