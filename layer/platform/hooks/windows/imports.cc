#include "layer/platform/hooks/imports.h"

#include <windows.h>

#include "layer/platform/os/lock.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {

bool WriteSlot(void** slot, void* value) {
  const KeepLastError keep;
  MEMORY_BASIC_INFORMATION page{};
  VirtualQuery(slot, &page, sizeof page);
  // Some linkers put the slots among code, which other threads may be running.
  const bool code = page.Protect >= PAGE_EXECUTE;
  DWORD before = 0;
  if (!VirtualProtect(slot, sizeof *slot,
                      code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE,
                      &before)) {
    return false;
  }
  InterlockedExchangePointer(slot, value);
  VirtualProtect(slot, sizeof *slot, before, &before);
  return true;
}

bool RedirectSlot(void** slot, void* (*hook_for)(void*)) {
  const Guard guard(locks::patches);
  void* const hook = hook_for(*slot);
  return hook != nullptr && (hook == *slot || WriteSlot(slot, hook));
}

bool RedirectImports(Address address, std::span<const Redirection> imports) {
  const std::optional<Module> module = ModuleAt(address);
  if (!module) return false;
  KeepLoaded(address);
  bool any = false;
  for (const Redirection& wanted : imports) {
    for (const auto& import : PeImage(module->base).ImportsOf(wanted.name)) {
      any |= RedirectSlot(import.slot, wanted.hook_for);
    }
  }
  return any;
}

}  // namespace clguard::platform
