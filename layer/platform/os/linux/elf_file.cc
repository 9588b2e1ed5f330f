#include "layer/platform/os/linux/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace clguard::platform {

ElfFile::ElfFile(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return;
  struct stat status {};
  fstat(file, &status);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data != MAP_FAILED) bytes_ = {static_cast<const char*>(data), size};
  close(file);
}

ElfFile::~ElfFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

template <class T>
std::span<const T> ElfFile::Array(std::size_t offset, std::size_t count) const {
  if (offset > bytes_.size() || offset % alignof(T) != 0 ||
      count > (bytes_.size() - offset) / sizeof(T)) {
    return {};
  }
  return {reinterpret_cast<const T*>(bytes_.data() + offset), count};
}

std::string_view ElfFile::String(std::size_t offset) const {
  const std::size_t end = bytes_.find('\0', offset);
  return end == std::string_view::npos ? ""
                                       : bytes_.substr(offset, end - offset);
}

const ElfW(Ehdr) * ElfFile::header() const {
  constexpr int kClass = sizeof(void*) == 8 ? ELFCLASS64 : ELFCLASS32;
  const auto header = Array<ElfW(Ehdr)>(0, 1);
  const bool valid = !header.empty() && bytes_.starts_with(ELFMAG) &&
                     header[0].e_ident[EI_CLASS] == kClass;
  return valid ? header.data() : nullptr;
}

std::string_view ElfFile::Interpreter() const {
  if (header() == nullptr) return {};
  for (const auto& segment :
       Array<ElfW(Phdr)>(header()->e_phoff, header()->e_phnum)) {
    if (segment.p_type == PT_INTERP) return String(segment.p_offset);
  }
  return {};
}

std::vector<ElfFile::Symbol> ElfFile::Symbols() const {
  std::vector<Symbol> symbols;
  if (header() == nullptr) return symbols;
  const auto sections = Array<ElfW(Shdr)>(header()->e_shoff, header()->e_shnum);
  for (const auto& table : sections) {
    if (table.sh_type != SHT_DYNSYM || table.sh_link >= sections.size()) {
      continue;
    }
    const std::size_t names = sections[table.sh_link].sh_offset;
    for (const auto& symbol :
         Array<ElfW(Sym)>(table.sh_offset, table.sh_size / sizeof(ElfW(Sym)))) {
      // The ELF32 and ELF64 forms of these macros are the same.
      symbols.push_back(
          {.name = String(names + symbol.st_name),
           .defined = symbol.st_shndx != SHN_UNDEF,
           .weak = ELF32_ST_BIND(symbol.st_info) != STB_GLOBAL,
           .is_thread_local = ELF32_ST_TYPE(symbol.st_info) == STT_TLS});
    }
  }
  return symbols;
}

}  // namespace clguard::platform
