#include "layer/platform/os/modules.h"

#include <windows.h>
// This needs windows.h first.
#include <dbghelp.h>

#include <map>

#include "absl/cleanup/cleanup.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"
#include "layer/platform/stacks/symbols.h"

#define CLGUARD_DBGHELP(name) FunctionOf<decltype(name)>(library_, #name)

namespace clguard::platform {
namespace {

// Reads PDB files and export tables through the system's dbghelp.dll, which is
// loaded only once a name is wanted.
class Symbols {
 public:
  Symbols() {
    // dbghelp keeps one session per handle, and the program may have its own.
    // The empty search path keeps it from asking a symbol server.
    const HANDLE self = GetCurrentProcess();
    ready_ = library_ != nullptr &&
             DuplicateHandle(self, self, self, &session_, 0, FALSE,
                             DUPLICATE_SAME_ACCESS) &&
             CLGUARD_DBGHELP(SymInitializeW)(session_, L"", FALSE);
  }

  std::string NameAt(Address address, const Module& module) {
    if (!ready_) return "";
    if (std::string& path = loaded_[module.base]; path != module.path) {
      if (!path.empty()) {
        CLGUARD_DBGHELP(SymUnloadModule64)(session_, module.base);
      }
      path = module.path;
      CLGUARD_DBGHELP(SymLoadModuleExW)
      (session_, nullptr, Wide(path).c_str(), nullptr, module.base, 0, nullptr,
       0);
    }
    SYMBOL_INFO_PACKAGE symbol{};
    symbol.si.SizeOfStruct = sizeof symbol.si;
    symbol.si.MaxNameLen = MAX_SYM_NAME;
    DWORD64 offset = 0;
    if (!CLGUARD_DBGHELP(SymFromAddr)(session_, address, &offset, &symbol.si)) {
      return "";
    }
#if defined(_WIN64)
    // With no symbol for the function, dbghelp gives the nearest before it.
    DWORD64 base = 0;
    const auto* function = RtlLookupFunctionEntry(address, &base, nullptr);
    if (function && symbol.si.Size == 0 &&
        base + function->BeginAddress != symbol.si.Address) {
      return "";
    }
#endif
    return static_cast<const char*>(symbol.si.Name);
  }

  // Call NameAt first, which loads the module's symbols.
  void AddLine(Address address, SourcePlace& place) {
    IMAGEHLP_LINEW64 line{};
    line.SizeOfStruct = sizeof line;
    DWORD offset = 0;
    if (ready_ && CLGUARD_DBGHELP(SymGetLineFromAddrW64)(session_, address,
                                                         &offset, &line)) {
      place.file = Narrow(line.FileName);
      place.line = static_cast<int>(line.LineNumber);
    }
  }

 private:
  HMODULE library_ =
      LoadLibraryExW(L"dbghelp.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  HANDLE session_ = nullptr;
  bool ready_ = false;
  std::map<Address, std::string> loaded_;
};

}  // namespace

std::size_t CaptureStack(std::span<Address> frames) {
  return RtlCaptureStackBackTrace(0, static_cast<DWORD>(frames.size()),
                                  reinterpret_cast<void**>(frames.data()),
                                  nullptr);
}

std::vector<SourcePlace> SourceAt(Address address, const Module& module) {
  if (BlocksThreads()) return {SourcePlace()};  // dbghelp loads libraries.
  const KeepLastError keep;
  static constinit SRWLOCK lock = SRWLOCK_INIT;
  AcquireSRWLockExclusive(&lock);
  const absl::Cleanup unlock = [] { ReleaseSRWLockExclusive(&lock); };
  static auto* const symbols = new Symbols;
  SourcePlace place{symbols->NameAt(address, module), "", 0};
  symbols->AddLine(address, place);
  return {place};
}

// Interpreters' frames are read on Linux only.
ScriptStack CaptureScriptStack(std::span<const Address> /*stack*/) {
  return {};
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
