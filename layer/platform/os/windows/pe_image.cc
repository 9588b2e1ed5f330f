#include "layer/platform/os/windows/pe_image.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"

namespace clguard::platform {

namespace {

constexpr std::string_view kIcdEntry = "clIcdGetPlatformIDsKHR";
// A larger library is no loader, and would take long to search.
constexpr std::size_t kLargestToSearch = 16 << 20;

}  // namespace

const IMAGE_NT_HEADERS& PeImage::AllHeaders() const {
  const auto offset = static_cast<DWORD>(At<IMAGE_DOS_HEADER>(0)->e_lfanew);
  return *At<IMAGE_NT_HEADERS>(offset);
}

IMAGE_DATA_DIRECTORY PeImage::Directory(DWORD index) const {
  // A 64-bit process may hold .NET assemblies that have 32-bit headers.
  const IMAGE_OPTIONAL_HEADER& headers = Headers();
  return headers.Magic == IMAGE_NT_OPTIONAL_HDR_MAGIC &&
                 index < headers.NumberOfRvaAndSizes
             ? headers.DataDirectory[index]
             : IMAGE_DATA_DIRECTORY{};
}

void* PeImage::Export(std::string_view name) const {
  const IMAGE_DATA_DIRECTORY place = Directory(IMAGE_DIRECTORY_ENTRY_EXPORT);
  if (place.VirtualAddress == 0) return nullptr;
  const auto& table = *At<IMAGE_EXPORT_DIRECTORY>(place.VirtualAddress);
  const std::span names(At<DWORD>(table.AddressOfNames), table.NumberOfNames);
  const auto text = [&](DWORD at) { return std::string_view(At<char>(at)); };
  const auto found = std::ranges::lower_bound(names, name, {}, text);
  if (found == names.end() || text(*found) != name) return nullptr;
  const WORD index =
      At<WORD>(table.AddressOfNameOrdinals)[found - names.begin()];
  const DWORD function = At<DWORD>(table.AddressOfFunctions)[index];
  const bool forwards = function - place.VirtualAddress < place.Size;
  return forwards ? nullptr : At<void>(function);
}

std::vector<PeImage::Import> PeImage::ImportsOf(std::string_view name) const {
  std::vector<Import> imports;
  const DWORD first = Directory(IMAGE_DIRECTORY_ENTRY_IMPORT).VirtualAddress;
  if (first == 0) return imports;
  for (const auto* library = At<IMAGE_IMPORT_DESCRIPTOR>(first);
       library->Name != 0; ++library) {
    if (library->OriginalFirstThunk == 0) continue;  // It keeps no names.
    void** slot = At<void*>(library->FirstThunk);
    for (const auto* wanted = At<std::uintptr_t>(library->OriginalFirstThunk);
         *wanted != 0; ++wanted, ++slot) {
      // Until the loader fills a slot, it is a copy of the request.
      if (!IMAGE_SNAP_BY_ORDINAL(*wanted) &&
          reinterpret_cast<std::uintptr_t>(*slot) != *wanted &&
          name == At<char>(*wanted + offsetof(IMAGE_IMPORT_BY_NAME, Name))) {
        imports.push_back({At<char>(library->Name), slot});
      }
    }
  }
  return imports;
}

bool PeImage::Imports(std::string_view library) const {
  const DWORD first = Directory(IMAGE_DIRECTORY_ENTRY_IMPORT).VirtualAddress;
  for (const auto* entry = At<IMAGE_IMPORT_DESCRIPTOR>(first);
       first != 0 && entry->Name != 0; ++entry) {
    if (absl::EqualsIgnoreCase(At<char>(entry->Name),
                               {library.data(), library.size()})) {
      return true;
    }
  }
  return false;
}

const char* PeImage::InjectedImport() const {
  const DWORD first = Directory(IMAGE_DIRECTORY_ENTRY_IMPORT).VirtualAddress;
  return first >= Size() ? At<char>(At<IMAGE_IMPORT_DESCRIPTOR>(first)->Name)
                         : nullptr;
}

bool PeImage::HasText(std::string_view text) const {
  constexpr DWORD kData = IMAGE_SCN_CNT_INITIALIZED_DATA | IMAGE_SCN_MEM_READ;
  const IMAGE_NT_HEADERS* const headers = &AllHeaders();
  return std::ranges::any_of(
      std::span(IMAGE_FIRST_SECTION(headers),
                headers->FileHeader.NumberOfSections),
      [&](const IMAGE_SECTION_HEADER& section) {
        const std::string_view bytes(At<char>(section.VirtualAddress),
                                     section.Misc.VirtualSize);
        return (section.Characteristics &
                (kData | IMAGE_SCN_MEM_DISCARDABLE)) == kData &&
               bytes.find(text) != bytes.npos;
      });
}

bool PeImage::IsIcdLoader() const {
  return Export("clGetPlatformIDs") && !Export(kIcdEntry) &&
         Size() <= kLargestToSearch && HasText(kIcdEntry) &&
         (HasText("OpenCL\\Vendors") || HasText("OCL_ICD_FILENAMES"));
}

bool PeImage::IsIcdDriver() const {
  // It may offer its entry only through the lookup.
  return Export(kIcdEntry) ||
         (Export("clGetExtensionFunctionAddress") &&
          Size() <= kLargestToSearch && HasText(kIcdEntry) && !IsIcdLoader() &&
          !Export("clGetLayerInfo"));
}

}  // namespace clguard::platform
