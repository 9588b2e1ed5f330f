#include "layer/platform/os/modules.h"

#include <windows.h>

#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
std::size_t CaptureStack(std::span<Address> frames) {
  return RtlCaptureStackBackTrace(0, static_cast<DWORD>(frames.size()),
                                  reinterpret_cast<void**>(frames.data()),
                                  nullptr);
}

std::vector<void*> FindExports(const char* name) {
  std::vector<void*> addresses;
  ForEachModule([&](const Module& module) {
    if (void* address = PeImage(module.base).Export(name)) {
      addresses.push_back(address);
    }
  });
  return addresses;
}

void* FindExport(Address address, const char* name) {
  const std::optional<Module> module = ModuleAt(address);
  return module ? PeImage(module->base).Export(name) : nullptr;
}

void* FindLoaderEntry() {
  constexpr const wchar_t* kLoader = L"OpenCL.dll";
  HMODULE loader = nullptr;
  const auto self = ModuleAt(reinterpret_cast<Address>(&FindLoaderEntry));
  if (!GetModuleHandleExW(0, kLoader, &loader) && self && !BlocksThreads()) {
    const std::string folder = self->path.substr(0, self->path.rfind('\\') + 1);
    loader = LoadLibraryW((Wide(folder) + kLoader).c_str());
    // The default search would try the working folder, which is anybody's.
    if (loader == nullptr) {
      loader =
          LoadLibraryExW(kLoader, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    }
  }
  return loader ? FunctionOf<void>(loader, "clGetPlatformIDs") : nullptr;
}

}  // namespace clguard::platform
