#include "layer/platform/hooks/opencl_library.h"

#include <windows.h>

#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {

// Only the system's folder: PATH and the working folder are anybody's, and the
// process may be elevated.
std::vector<std::string> OpenClOnSearchPath() {
  const std::wstring file = LongText([](wchar_t* path, DWORD size) {
                              return GetSystemDirectoryW(path, size);
                            }) +
                            L"\\OpenCL.dll";
  if (GetFileAttributesW(file.c_str()) == INVALID_FILE_ATTRIBUTES) return {};
  return {Narrow(file)};
}

void* OpenLibrary(const std::string& path, std::string& error) {
  const HMODULE library = LoadLibraryExW(Wide(path).c_str(), nullptr,
                                         LOAD_WITH_ALTERED_SEARCH_PATH);
  if (library == nullptr) {
    const DWORD code = GetLastError();
    error = path + ": error " + std::to_string(code);
  }
  return library;
}

void* FunctionIn(void* library, const char* name) {
  return FunctionOf<void>(static_cast<HMODULE>(library), name);
}

bool IsIcdLoader(Address address) {
  const std::optional<Module> module = ModuleAt(address);
  return module && module->role == Module::Role::kLoader;
}

// An import names its DLL, and a DLL's calls to itself are no imports.
void BindToItself(Address /*address*/) {}

}  // namespace clguard::platform
