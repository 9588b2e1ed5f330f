#include "layer/platform/stacks/windows/gnu_symbols.h"

#include <windows.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/debugging/internal/demangle.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

// Short, or empty, where it leaves the file.
std::string_view Slice(std::string_view file, std::size_t at,
                       std::size_t size = std::string_view::npos) {
  return file.substr(std::min(at, file.size()), size);
}

template <class T>
T StructAt(std::string_view file, std::size_t at) {
  T value{};
  Slice(file, at).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view UpToNul(std::string_view text) {
  return text.substr(0, text.find('\0'));
}

std::string_view InlineName(const BYTE (&name)[IMAGE_SIZEOF_SHORT_NAME]) {
  return UpToNul({reinterpret_cast<const char*>(name), sizeof name});
}

// A long name is "/" and its offset among the strings.
std::string_view NameOf(const IMAGE_SECTION_HEADER& section,
                        std::string_view strings) {
  const std::string_view name = InlineName(section.Name);
  if (!name.starts_with('/')) return name;
  std::size_t offset = 0;
  std::from_chars(name.data() + 1, name.data() + name.size(), offset);
  return UpToNul(Slice(strings, offset));
}

// As on Linux, since suppressions hold these names.
std::string Demangled(const std::string& symbol) {
  std::array<char, 1024> space;
  if (!absl::debugging_internal::Demangle(symbol.c_str(), space.data(),
                                          space.size())) {
    return symbol;
  }
  std::string_view name = space.data();
  if (name.ends_with("()")) name.remove_suffix(2);
  return std::string(name);
}

}  // namespace

GnuSymbols::GnuSymbols(const std::string& path) {
  const HANDLE file = CreateFileW(Wide(path).c_str(), GENERIC_READ,
                                  FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                                  OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return;
  const DWORD size = GetFileSize(file, nullptr);
  const HANDLE mapping =
      CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  CloseHandle(file);
  if (mapping == nullptr) return;
  const void* const view = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  if (view == nullptr) return;
  const absl::Cleanup unmap = [view] { UnmapViewOfFile(view); };
  Read({static_cast<const char*>(view), size});
}

void GnuSymbols::Read(std::string_view file) {
  const auto start =
      static_cast<DWORD>(StructAt<IMAGE_DOS_HEADER>(file, 0).e_lfanew);
  const auto headers = StructAt<IMAGE_NT_HEADERS>(file, start);
  const IMAGE_FILE_HEADER& coff = headers.FileHeader;
  if (coff.PointerToSymbolTable == 0) return;
  linked_base_ = headers.OptionalHeader.ImageBase;
  const std::string_view symbols =
      Slice(file, coff.PointerToSymbolTable,
            std::size_t{coff.NumberOfSymbols} * IMAGE_SIZEOF_SYMBOL);
  const std::string_view strings =
      Slice(file, coff.PointerToSymbolTable + symbols.size());

  std::vector<IMAGE_SECTION_HEADER> sections(coff.NumberOfSections);
  std::map<std::string, std::string_view> contents;
  std::size_t at = start + offsetof(IMAGE_NT_HEADERS, OptionalHeader) +
                   coff.SizeOfOptionalHeader;
  for (IMAGE_SECTION_HEADER& section : sections) {
    section = StructAt<IMAGE_SECTION_HEADER>(file, at);
    at += sizeof section;
    functions_[section.VirtualAddress + section.Misc.VirtualSize];
    contents[std::string(NameOf(section, strings))] =
        Slice(file, section.PointerToRawData, section.Misc.VirtualSize);
  }
  lines_ = LineTable(contents[".debug_line"], contents[".debug_line_str"]);

  for (at = 0; at < symbols.size(); at += IMAGE_SIZEOF_SYMBOL) {
    const auto symbol = StructAt<IMAGE_SYMBOL>(symbols, at);
    at += std::size_t{symbol.NumberOfAuxSymbols} * IMAGE_SIZEOF_SYMBOL;
    const auto section = static_cast<std::size_t>(symbol.SectionNumber - 1);
    if (!ISFCN(symbol.Type) || section >= sections.size()) continue;
    functions_[sections[section].VirtualAddress + symbol.Value] =
        symbol.N.Name.Short != 0 ? InlineName(symbol.N.ShortName)
                                 : UpToNul(Slice(strings, symbol.N.Name.Long));
  }
}

SourcePlace GnuSymbols::At(Address offset) const {
  SourcePlace place;
  if (auto next = functions_.upper_bound(offset); next != functions_.begin()) {
    place.function = Demangled((--next)->second);
  }
  lines_.Describe(linked_base_ + offset, place);
  return place;
}

}  // namespace clguard::platform
