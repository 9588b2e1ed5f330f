#include "layer/platform/os/windows/loaded_images.h"

#include <windows.h>
// These need windows.h first.
#include <psapi.h>
#include <winternl.h>

#include <algorithm>
#include <atomic>
#include <initializer_list>
#include <new>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

struct Image {
  Module module;
  std::size_t size;
};

constinit SRWLOCK lock = SRWLOCK_INIT;
constinit std::vector<Image>* images = nullptr;  // Guarded by `lock`.
constinit std::atomic<std::uint64_t> ever_loaded = 0;
constinit std::atomic<void (*)(Address)> before_unmapping = nullptr;
constinit std::atomic<void (*)(Address)> at_new_loader = nullptr;

bool NameStartsWith(std::string_view path,
                    std::initializer_list<const char*> prefixes) {
  const std::string name = absl::AsciiStrToLower(std::string(FileName(path)));
  return std::ranges::any_of(
      prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

Module::Role RoleOf(Address base, std::string_view path) {
  if (base == reinterpret_cast<Address>(GetModuleHandleW(nullptr))) {
    return Module::Role::kProgram;
  }
  if (NameStartsWith(path, {"opencl.dll"}) || PeImage(base).IsIcdLoader()) {
    return Module::Role::kLoader;
  }
  if (PeImage(base).Export("clGetLayerInfo")) return Module::Role::kLayer;
  if (IsCRuntime(path) ||
      NameStartsWith(path, {"ntdll.", "kernel32.", "kernelbase.", "msvcp",
                            "vcruntime", "libwinpthread", "libstdc++"})) {
    return Module::Role::kRuntime;
  }
  return Module::Role::kLibrary;
}

// An empty `path` removes the module.
void Update(Address base, std::wstring_view path) {
  AcquireSRWLockExclusive(&lock);
  const absl::Cleanup unlock = [] { ReleaseSRWLockExclusive(&lock); };
  std::erase_if(*images,
                [&](const Image& image) { return image.module.base == base; });
  if (path.empty()) return;
  ++ever_loaded;
  try {
    const std::string text = Narrow(path);
    images->push_back({{text, base, RoleOf(base, text)}, PeImage(base).Size()});
  } catch (const std::bad_alloc&) {
    // Its code then counts as belonging to no module.
  }
}

// LdrRegisterDllNotification is documented, but in no header.
struct Notification {
  ULONG flags;
  const UNICODE_STRING* path;
  const UNICODE_STRING* name;
  Address base;
};

void CALLBACK OnNotification(ULONG reason, const Notification* dll, void*) {
  constexpr ULONG kLoaded = 1;
  if (IsDetaching()) return;
  if (auto* listener = before_unmapping.load(); listener && reason != kLoaded) {
    listener(dll->base);
  }
  Update(dll->base,
         {dll->path->Buffer,
          reason == kLoaded ? dll->path->Length / sizeof(wchar_t) : 0});
  if (auto* listener = at_new_loader.load();
      listener && reason == kLoaded && PeImage(dll->base).IsIcdLoader()) {
    listener(dll->base);
  }
}

std::vector<HMODULE> CurrentModules() {
  std::vector<HMODULE> modules;
  for (DWORD room = 0, needed = 0;; room = needed) {
    K32EnumProcessModules(GetCurrentProcess(), modules.data(), room, &needed);
    modules.resize(needed / sizeof(HMODULE));
    if (needed <= room) return modules;
  }
}

// This runs under the loader's lock, so no module comes or goes between the
// listing and the first notification.
[[maybe_unused]] const bool kListening = [] {
  if (IsDetaching()) return false;
  // Drivers, import slots and the OS loader will keep pointers into this DLL.
  KeepLoaded(reinterpret_cast<Address>(&OnNotification));
  images = new std::vector<Image>;
  for (HMODULE module : CurrentModules()) {
    Update(reinterpret_cast<Address>(module),
           LongText([&](wchar_t* path, DWORD size) {
             return GetModuleFileNameW(module, path, size);
           }));
  }
  void* cookie = nullptr;
  FunctionOf<LONG NTAPI(ULONG, decltype(&OnNotification), void*, void**)>(
      GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification")(
      0, OnNotification, nullptr, &cookie);
  return true;
}();

// Wine sends no notice for a DLL that goes without ever having been attached.
bool IsMapped(const Module& module) {
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(reinterpret_cast<void*>(module.base), &region, sizeof region);
  return region.Type == MEM_IMAGE &&
         region.AllocationBase == reinterpret_cast<void*>(module.base);
}

}  // namespace

std::optional<Module> ModuleAt(Address address) {
  AcquireSRWLockShared(&lock);
  const absl::Cleanup unlock = [] { ReleaseSRWLockShared(&lock); };
  for (const Image& image : *images) {
    if (address - image.module.base < image.size) return image.module;
  }
  return std::nullopt;
}

void ForEachModule(const std::function<void(const Module&)>& visit) {
  AcquireSRWLockShared(&lock);
  const absl::Cleanup unlock = [] { ReleaseSRWLockShared(&lock); };
  for (const Image& image : *images) {
    if (IsMapped(image.module)) visit(image.module);
  }
}

std::uint64_t ModulesEverLoaded() { return ever_loaded; }

void CallBeforeUnmapping(void (*listener)(Address base)) {
  before_unmapping = listener;
}

void CallAtNewLoader(void (*listener)(Address base)) {
  at_new_loader = listener;
}

std::string_view FileName(std::string_view path) {
  return path.substr(path.find_last_of('\\') + 1);
}

bool IsCRuntime(std::string_view path) {
  return NameStartsWith(path, {"msvcr", "ucrtbase", "api-ms-win-crt-"});
}

}  // namespace clguard::platform
