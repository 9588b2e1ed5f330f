// Every DLL but the program's own is held back when its turn comes. They are
// detached, in that same order, at the turn of kernel32.dll, which every DLL
// needs and which therefore comes last.

#include "layer/platform/exit/detach_order.h"

#include <windows.h>

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "layer/platform/hooks/windows/dll_main.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

struct Turns {
  HoldDrivers hold;
  LibrariesEnded ended;
  // It has room for all, since nothing may be allocated by then.
  std::vector<HINSTANCE> past;
  bool is_over = false;
};
constinit Turns* turns = nullptr;  // Set before any hook can run.

bool IsProcessEnd(DWORD reason) {
  return reason == DLL_PROCESS_DETACH && IsDetaching();
}

BOOL WINAPI TakeTurn(HINSTANCE dll, DWORD reason, void* reserved) {
  if (IsProcessEnd(reason) && !turns->is_over &&
      turns->past.size() < turns->past.capacity()) {
    turns->past.push_back(dll);
    if (turns->hold == HoldDrivers::kYes) return TRUE;
  }
  return OwnEntryPoint(dll)(dll, reason, reserved);
}

BOOL WINAPI TakeLastTurn(HINSTANCE kernel32, DWORD reason, void* reserved) {
  std::optional<int> status;
  if (IsProcessEnd(reason)) {
    status = turns->ended();
    turns->is_over = true;
    if (turns->hold == HoldDrivers::kYes) {
      for (HINSTANCE dll : turns->past) {
        OwnEntryPoint(dll)(dll, reason, reserved);
      }
    }
  }
  const BOOL result = OwnEntryPoint(kernel32)(kernel32, reason, reserved);
  // The C runtimes have flushed their streams by now.
  if (status) TerminateProcess(GetCurrentProcess(), static_cast<UINT>(*status));
  return result;
}

struct Libraries {
  std::vector<Module> programs, others;
};

bool IsNeededBy(const std::vector<Module>& users, const Module& module) {
  return std::ranges::any_of(users, [&](const Module& user) {
    return PeImage(user.base).Imports(FileName(module.path));
  });
}

// A DLL is the program's unless it is the system's, a runtime, a driver, a part
// of OpenCL or of clguard, or needed by one of those.
Libraries SortLibraries(std::span<const Address> drivers) {
  Libraries sorted;
  const std::string system = SystemRoot();
  ForEachModule([&](const Module& module) {
    if (module.role == Module::Role::kProgram) return;
    const bool is_other =
        module.role != Module::Role::kLibrary ||
        (absl::StartsWithIgnoreCase(module.path, system) &&
         !PeImage(module.base).Imports("OpenCL.dll")) ||
        FileName(module.path) == "clguard_record.dll" ||
        std::ranges::any_of(drivers, [&](Address address) {
          return address - module.base < PeImage(module.base).Size();
        });
    (is_other ? sorted.others : sorted.programs).push_back(module);
  });
  if (sorted.programs.empty()) return sorted;
  // Another thread may still be unloading one.
  std::erase_if(sorted.others,
                [](const Module& module) { return !KeepLoaded(module.base); });
  while (std::erase_if(sorted.programs, [&](const Module& module) {
           const bool is_needed = IsNeededBy(sorted.others, module);
           if (is_needed) sorted.others.push_back(module);
           return is_needed;
         }) != 0) {
  }
  return sorted;
}

}  // namespace

bool AwaitLibraries(std::span<const Address> drivers, HoldDrivers hold,
                    LibrariesEnded ended) {
  const Libraries libraries = SortLibraries(drivers);
  if (libraries.programs.empty()) return false;
  turns = new Turns{hold, ended, {}};
  turns->past.reserve(libraries.others.size());
  const auto kernel32 =
      reinterpret_cast<Address>(GetModuleHandleW(L"kernel32.dll"));
  if (RedirectEntryPoint(kernel32, TakeLastTurn)) {
    for (const Module& module : libraries.others) {
      RedirectEntryPoint(module.base, TakeTurn);
    }
  } else {
    turns->hold = HoldDrivers::kNo;
  }
  return true;
}

bool DriversOutliveLibraries() {
  return turns != nullptr && turns->hold == HoldDrivers::kYes &&
         !turns->is_over;
}

bool IsPastItsTurn(Address driver) {
  return turns != nullptr &&
         std::ranges::any_of(turns->past, [&](HINSTANCE dll) {
           const auto base = reinterpret_cast<Address>(dll);
           return driver - base < PeImage(base).Size();
         });
}

}  // namespace clguard::platform
