// Reads the tables of a program or DLL that is mapped into this process.

#ifndef CLGUARD_LAYER_PLATFORM_OS_WINDOWS_PE_IMAGE_H_
#define CLGUARD_LAYER_PLATFORM_OS_WINDOWS_PE_IMAGE_H_

#include <windows.h>

#include <string_view>
#include <vector>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// Unlike GetProcAddress, none of this takes the loader's lock.
class PeImage {
 public:
  struct Import {
    std::string_view library;
    void** slot;
  };

  explicit PeImage(Address base) : base_(base) {}

  std::size_t Size() const { return Headers().SizeOfImage; }
  Address Entry() const { return base_ + Headers().AddressOfEntryPoint; }

  // Null if there is none, or if it only forwards to another DLL.
  void* Export(std::string_view name) const;

  // The slots through which the image calls `name`, if they are filled in.
  std::vector<Import> ImportsOf(std::string_view name) const;
  // Whether it imports anything from the DLL with this file name.
  bool Imports(std::string_view library) const;

  // The DLL that InjectLayer has put first among its imports, or null.
  const char* InjectedImport() const;

  // Whether its initialised data has that text.
  bool HasText(std::string_view text) const;
  // Whether it passes calls on to drivers of its finding, whatever its name.
  bool IsIcdLoader() const;
  bool IsIcdDriver() const;

 private:
  template <class T>
  T* At(std::uintptr_t offset) const {
    return reinterpret_cast<T*>(base_ + offset);
  }
  const IMAGE_NT_HEADERS& AllHeaders() const;
  const IMAGE_OPTIONAL_HEADER& Headers() const {
    return AllHeaders().OptionalHeader;
  }
  IMAGE_DATA_DIRECTORY Directory(DWORD index) const;

  Address base_;
};

// Puts a hook from HookFor into one of those slots.
bool RedirectSlot(void** slot, void* (*hook_for)(void* old));
// Writes a word that may be read-only. The caller holds locks::patches.
bool WriteSlot(void** slot, void* value);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_WINDOWS_PE_IMAGE_H_
