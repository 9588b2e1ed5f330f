#include "layer/platform/hooks/windows/inject.h"

#include <winternl.h>

#include <array>
#include <climits>
#include <cstddef>
#include <vector>

#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

template <class T>
bool ReadFrom(HANDLE process, Address address, T& value) {
  return ReadProcessMemory(process, reinterpret_cast<void*>(address), &value,
                           sizeof value, nullptr) != 0;
}

// What a token says of its process's rights.
struct Rights {
  explicit Rights(HANDLE process) {
    HANDLE token = nullptr;
    if (!OpenProcessToken(process, TOKEN_QUERY, &token)) return;
    DWORD size = 0;
    DWORD is_container = 0;
    GetTokenInformation(token, TokenIsAppContainer, &is_container,
                        sizeof is_container, &size);
    is_confined = is_container != 0 || IsTokenRestricted(token);
    is_known = GetTokenInformation(token, TokenUser, &user, sizeof user, &size);
    CloseHandle(token);
  }

  bool is_known = false;
  bool is_confined = false;
  struct {
    TOKEN_USER head;
    std::array<BYTE, SECURITY_MAX_SID_SIZE> sid;
  } user{};
};

// An import that cannot be loaded would keep the program from starting.
bool MayLoadOurFiles(HANDLE process) {
  PROCESS_MITIGATION_BINARY_SIGNATURE_POLICY signing{};
  if (auto* const get_policy = FunctionOf<BOOL WINAPI(
          HANDLE, PROCESS_MITIGATION_POLICY, void*, SIZE_T)>(
          GetModuleHandleW(L"kernel32"), "GetProcessMitigationPolicy")) {
    get_policy(process, ProcessSignaturePolicy, &signing, sizeof signing);
  }
  const Rights ours(GetCurrentProcess());
  const Rights theirs(process);
  return !signing.MicrosoftSignedOnly && !signing.StoreSignedOnly &&
         ours.is_known && theirs.is_known && !theirs.is_confined &&
         EqualSid(ours.user.head.User.Sid, theirs.user.head.User.Sid);
}

// The program's image, as the OS has mapped it into the other process.
struct RemoteImage {
  bool Read() {
    auto* const query = FunctionOf<decltype(NtQueryInformationProcess)>(
        GetModuleHandleW(L"ntdll"), "NtQueryInformationProcess");
    PROCESS_BASIC_INFORMATION basics{};
    IMAGE_DOS_HEADER stub{};
    // winternl.h does not name PEB::ImageBaseAddress, which is its third word.
    if (query(process, ProcessBasicInformation, &basics, sizeof basics,
              nullptr) != 0 ||
        !ReadFrom(process,
                  reinterpret_cast<Address>(basics.PebBaseAddress) +
                      2 * sizeof(void*),
                  base) ||
        !ReadFrom(process, base, stub)) {
      return false;
    }
    headers_at = base + static_cast<DWORD>(stub.e_lfanew);
    return ReadFrom(process, headers_at, headers);
  }

  IMAGE_DATA_DIRECTORY& Directory(int index) {
    return headers.OptionalHeader.DataDirectory[index];
  }

  // The OS loader ignores the imports of one that has no machine code.
  bool IsPureDotNet() {
    IMAGE_COR20_HEADER runtime{};
    const DWORD at =
        Directory(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).VirtualAddress;
    return at != 0 && ReadFrom(process, base + at, runtime) &&
           (runtime.Flags & COMIMAGE_FLAGS_ILONLY) != 0;
  }

  // Appends its list of imported DLLs, with the empty entry that ends it.
  bool ReadImports(std::vector<IMAGE_IMPORT_DESCRIPTOR>& list) {
    const DWORD first = Directory(IMAGE_DIRECTORY_ENTRY_IMPORT).VirtualAddress;
    for (Address at = base + first;; at += sizeof list[0]) {
      IMAGE_IMPORT_DESCRIPTOR& entry = list.emplace_back();
      if (first != 0 && !ReadFrom(process, at, entry)) return false;
      if (entry.Name == 0) return true;
    }
  }

  // The loader makes the import slots writable by this directory, or else takes
  // them to lie in the section of the list, which is about to leave it.
  void NameSlotsSection() {
    IMAGE_DATA_DIRECTORY& slots = Directory(IMAGE_DIRECTORY_ENTRY_IAT);
    const DWORD list = Directory(IMAGE_DIRECTORY_ENTRY_IMPORT).VirtualAddress;
    const Address first = headers_at +
                          offsetof(IMAGE_NT_HEADERS, OptionalHeader) +
                          headers.FileHeader.SizeOfOptionalHeader;
    IMAGE_SECTION_HEADER section{};
    for (WORD i = 0;
         slots.VirtualAddress == 0 && i < headers.FileHeader.NumberOfSections &&
         ReadFrom(process, first + i * sizeof section, section);
         ++i) {
      if (list - section.VirtualAddress < section.SizeOfRawData) {
        slots = {section.VirtualAddress, section.SizeOfRawData};
      }
    }
  }

  // Where a positive 32-bit offset from the image reaches. Returns that, or 0.
  DWORD Allocate(std::size_t size) const {
    constexpr Address kGrain = 1 << 16;
    MEMORY_BASIC_INFORMATION region{};
    for (Address at = base; at - base < INT_MAX - size &&
                            VirtualQueryEx(process, reinterpret_cast<void*>(at),
                                           &region, sizeof region) != 0;
         at = (at + region.RegionSize + kGrain - 1) & ~(kGrain - 1)) {
      if (region.State == MEM_FREE &&
          VirtualAllocEx(process, reinterpret_cast<void*>(at), size,
                         MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)) {
        return static_cast<DWORD>(at - base);
      }
    }
    return 0;
  }

  bool Write(Address to, const void* from, std::size_t size) const {
    auto* const target = reinterpret_cast<void*>(to);
    DWORD before = 0;
    if (!VirtualProtectEx(process, target, size, PAGE_READWRITE, &before)) {
      return false;
    }
    const BOOL done = WriteProcessMemory(process, target, from, size, nullptr);
    VirtualProtectEx(process, target, size, before, &before);
    return done != 0;
  }

  HANDLE process;
  Address base = 0;
  Address headers_at = 0;
  IMAGE_NT_HEADERS headers{};
};

// What the layer's entry in the list points to. The list follows it.
struct LayerImport {
  std::array<std::uintptr_t, 2> wanted{}, slots{};
  WORD hint = 0;
  char function[16] = "clGetLayerInfo";
  char path[MAX_PATH] = "";
};

}  // namespace

const char* InjectLayer(HANDLE process, const std::wstring& layer) {
  constexpr const char* kRefused = "the system refused access to its memory";
  LayerImport import;
  const std::wstring alias = AsciiAlias(layer);
  const std::string path = Narrow(alias);
  if (path.size() != alias.size() || path.size() >= sizeof import.path) {
    return "the layer's path has no short form in ASCII";
  }
  path.copy(import.path, path.size());
  if (GetFileAttributesW(alias.c_str()) == INVALID_FILE_ATTRIBUTES) {
    return "the layer's file is gone";
  }
  if (!MayLoadOurFiles(process)) {
    return "it runs as another user, in a sandbox, or loads only signed DLLs";
  }
  RemoteImage image{process};
  if (!image.Read()) return kRefused;
  RemoteImage own{GetCurrentProcess()};
  if (!own.Read() ||
      image.headers.FileHeader.Machine != own.headers.FileHeader.Machine) {
    return "it is built for another processor or word size";
  }
  if (image.IsPureDotNet()) return "it is a .NET Framework program";
  std::vector<IMAGE_IMPORT_DESCRIPTOR> list(1);
  if (image.headers.OptionalHeader.NumberOfRvaAndSizes <
          IMAGE_NUMBEROF_DIRECTORY_ENTRIES ||
      !image.ReadImports(list)) {
    return "its list of imports cannot be read";
  }
  const auto list_size = static_cast<DWORD>(list.size() * sizeof list[0]);
  const DWORD at = image.Allocate(sizeof import + list_size);
  if (at == 0) return kRefused;

  const auto place = [&](std::size_t offset) {
    return static_cast<DWORD>(at + offset);
  };
  import.wanted[0] = import.slots[0] = place(offsetof(LayerImport, hint));
  list[0].OriginalFirstThunk = place(offsetof(LayerImport, wanted));
  list[0].FirstThunk = place(offsetof(LayerImport, slots));
  list[0].Name = place(offsetof(LayerImport, path));
  image.NameSlotsSection();
  image.Directory(IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT) = {};
  image.Directory(IMAGE_DIRECTORY_ENTRY_IMPORT) = {place(sizeof import),
                                                   list_size};
  // The headers come last, so that a failure changes nothing that is used.
  return image.Write(image.base + at, &import, sizeof import) &&
                 image.Write(image.base + place(sizeof import), list.data(),
                             list_size) &&
                 image.Write(image.headers_at, &image.headers,
                             sizeof image.headers)
             ? nullptr
             : kRefused;
}

}  // namespace clguard::platform
