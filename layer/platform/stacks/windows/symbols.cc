#include "layer/platform/stacks/symbols.h"

#include <windows.h>
// This needs windows.h first.
#include <dbghelp.h>

#include <map>

#include "absl/cleanup/cleanup.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/os/windows/win32.h"
#include "layer/platform/stacks/windows/gnu_symbols.h"

#define CLGUARD_DBGHELP(name) FunctionOf<decltype(name)>(library_, #name)

namespace clguard::platform {
namespace {

// Reads PDB files and export tables through the system's dbghelp.dll, which is
// loaded only once a name is wanted.
class Dbghelp {
 public:
  Dbghelp() {
    // dbghelp keeps one session per handle, and the program may have its own.
    // The empty search path keeps it from asking a symbol server.
    const HANDLE self = GetCurrentProcess();
    ready_ = library_ != nullptr &&
             DuplicateHandle(self, self, self, &session_, 0, FALSE,
                             DUPLICATE_SAME_ACCESS) &&
             CLGUARD_DBGHELP(SymInitializeW)(session_, L"", FALSE);
  }

  SourcePlace At(Address address, const Module& module) {
    if (!ready_) return {};
    // The options are the whole process's.
    const DWORD options = CLGUARD_DBGHELP(SymGetOptions)();
    CLGUARD_DBGHELP(SymSetOptions)(options | SYMOPT_LOAD_LINES);
    const absl::Cleanup restore = [&] {
      CLGUARD_DBGHELP(SymSetOptions)(options);
    };
    SourcePlace place{NameAt(address, module), "", 0};
    AddLine(address, place);
    return place;
  }

 private:
  std::string NameAt(Address address, const Module& module) {
    if (std::string& path = loaded_[module.base]; path != module.path) {
      if (!path.empty()) {
        CLGUARD_DBGHELP(SymUnloadModule64)(session_, module.base);
      }
      path = module.path;
      // A PDB that was shipped lies beside its module.
      CLGUARD_DBGHELP(SymSetSearchPathW)
      (session_, Wide(path.substr(0, path.rfind('\\'))).c_str());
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
    if (CLGUARD_DBGHELP(SymGetLineFromAddrW64)(session_, address, &offset,
                                               &line)) {
      place.file = Narrow(line.FileName);
      place.line = static_cast<int>(line.LineNumber);
    }
  }

  HMODULE library_ =
      LoadLibraryExW(L"dbghelp.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  HANDLE session_ = nullptr;
  bool ready_ = false;
  std::map<Address, std::string> loaded_;
};

struct KnownModule {
  explicit KnownModule(const std::string& path) : gnu(path) {}

  const GnuSymbols gnu;
  // By offset. These still serve when dbghelp cannot.
  std::map<Address, SourcePlace> places;
};

}  // namespace

std::vector<SourcePlace> SourceAt(Address address, const Module& module) {
  const KeepLastError keep;
  static constinit SRWLOCK lock = SRWLOCK_INIT;
  // dbghelp loads libraries, so the owner may be waiting for the OS loader.
  const bool may_wait = !BlocksThreads() && !IsDetaching();
  if (may_wait) {
    AcquireSRWLockExclusive(&lock);
  } else if (!TryAcquireSRWLockExclusive(&lock)) {
    return {SourcePlace()};
  }
  const absl::Cleanup unlock = [] { ReleaseSRWLockExclusive(&lock); };
  static auto* const modules = new std::map<std::string, KnownModule>;
  KnownModule& known =
      modules->try_emplace(module.path, module.path).first->second;
  const Address offset = address - module.base;
  SourcePlace& place = known.places[offset];
  if (place.function.empty()) place = known.gnu.At(offset);
  if (place.line == 0 && may_wait) {
    static auto* const dbghelp = new Dbghelp;
    const SourcePlace found = dbghelp->At(address, module);
    if (found.line != 0 || place.function.empty()) place = found;
  }
  return {place};
}

// Interpreters' frames are read on Linux only.
ScriptStack CaptureScriptStack(std::span<const Address> /*stack*/) {
  return {};
}

}  // namespace clguard::platform
