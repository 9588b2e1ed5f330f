#include "layer/platform/hooks/windows/dll_main.h"

#include <winternl.h>

#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {

EntryPoint* OwnEntryPoint(HINSTANCE dll) {
  return reinterpret_cast<EntryPoint*>(
      PeImage(reinterpret_cast<Address>(dll)).Entry());
}

bool ReplaceEntryPoint(Address base, EntryPoint* from, EntryPoint* to) {
  auto* const find = FunctionOf<LONG NTAPI(Address, LDR_DATA_TABLE_ENTRY**)>(
      GetModuleHandleW(L"ntdll"), "LdrFindEntryForAddress");
  LDR_DATA_TABLE_ENTRY* record = nullptr;
  if (find == nullptr || find(base, &record) != 0) return false;
  // winternl.h does not name the field. It has followed DllBase since NT 3.
  auto* const old = reinterpret_cast<void*>(from);
  return InterlockedCompareExchangePointer(
             &record->Reserved3[0], reinterpret_cast<void*>(to), old) == old;
}

}  // namespace clguard::platform
