// Reads the dynamic section of a loaded ELF module. The layer cannot ask
// dlsym instead: opening a module runs its constructors if they are still due,
// and waits for the loader's lock.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_ELF_IMAGE_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_ELF_IMAGE_H_

#include <link.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// A view. Valid during ForEachImage, and afterwards if the module is pinned.
class ElfImage {
 public:
  explicit ElfImage(const dl_phdr_info& info);

  // Whether the module that holds `address` exports `name`. It waits for the
  // loader's lock, which a forked child gets back, and does not walk the list.
  static bool ModuleExports(const void* address, std::string_view name);

  // Empty for the program.
  std::string_view path() const { return path_; }
  Address base() const { return base_; }

  bool Contains(Address address) const;
  // Its lowest address, and the one after its highest.
  std::pair<Address, Address> Extent() const;
  // The same for each executable segment that can be read.
  std::vector<std::pair<Address, Address>> Code() const;
  // Each null-terminated string that contains `part`, in its read-only
  // segments. The code is left out if it has one of its own.
  void ForEachText(std::string_view part,
                   const std::function<void(std::string_view)>& visit) const;
  // The PROT_ flags of the page at `address`, once the module is relocated.
  int Protection(Address address) const;

  // A page that the loader makes read-only after relocating, or 0.
  Address SealedPage() const;

  // The name by which others need it.
  std::string_view Name() const;
  std::vector<std::string> Needed() const;

  void* Export(std::string_view name) const;
  bool NameStartsWith(std::initializer_list<const char*> prefixes) const;
  // Whether its constants have `text`, followed by a null byte.
  bool HasText(std::string_view text) const;
  // One that opens drivers, whatever it is called.
  bool IsIcdLoader() const;
  // That, or any libOpenCL but a driver.
  bool IsLoader() const;
  // The C and C++ runtime libraries, and the sanitizers'.
  bool IsRuntime() const;

  // The words through which the module reaches the imported function `name`.
  std::vector<Address*> ImportSlots(std::string_view name) const;
  // Those of them that only the procedure linkage table reads.
  std::vector<Address*> LinkageSlots(std::string_view name) const;
  // The words through which it reaches functions that it exports itself, of
  // names that start with `prefix` and a capital, and those functions.
  std::vector<std::pair<Address*, Address>> OwnSlots(
      std::string_view prefix) const;
  // The words that hold DT_INIT, relative to base(), and the size of the array
  // of constructors. Each is null if there is none.
  Address* InitOffset() const { return Word(DT_INIT); }
  Address* InitArraySize() const { return Word(DT_INIT_ARRAYSZ); }
  // Called from last to first when the module is finalised.
  std::span<Address> FiniArray() const;
  // The word that holds DT_FINI, relative to base(), or null. Called last.
  Address* FiniOffset() const { return Word(DT_FINI); }
  bool HasDestructors() const { return FiniOffset() || !FiniArray().empty(); }

 private:
  // It has no segments, and serves only to look symbols up.
  explicit ElfImage(const link_map& module);

  ElfW(Dyn) * Find(ElfW(Sxword) tag) const;
  Address* Word(ElfW(Sxword) tag) const;
  Address Value(ElfW(Sxword) tag) const;
  template <class T>
  T* Pointer(ElfW(Sxword) tag) const;
  std::string_view String(Address offset) const;
  template <class Relocation>
  void FindSlots(std::span<const Relocation> relocations, std::string_view name,
                 std::vector<Address*>& slots) const;

  std::string_view path_;
  Address base_;
  std::span<const ElfW(Phdr)> headers_;
  ElfW(Dyn) * dynamic_ = nullptr;
};

// In load order, until `visit` returns false. No module is unmapped meanwhile.
void ForEachImage(const std::function<bool(const ElfImage&)>& visit);

// The program and the C library's modules, which are never unloaded. Only the
// first call walks the list.
std::span<const ElfImage> LastingImages();

std::string_view FileName(std::string_view path);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_ELF_IMAGE_H_
