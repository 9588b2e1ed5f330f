#include "layer/platform/os/linux/elf_image.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>

#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/linux/made_once.h"

namespace clguard::platform {
namespace {

bool Covers(const ElfW(Phdr) & header, Address offset) {
  return offset - header.p_vaddr < header.p_memsz;
}

std::size_t SymbolIndex(Address info) {
  return sizeof(Address) == 8 ? ELF64_R_SYM(std::uint64_t{info})
                              : ELF32_R_SYM(info);
}

// Without strlen. ThreadSanitizer, in a program that has it, cannot see the
// dynamic loader's lock. It excuses reading a module's name, but not the null
// byte after it.
[[gnu::no_sanitize_thread]] std::string_view PathIn(const dl_phdr_info& info) {
  if (info.dlpi_name == nullptr) return "";
  const volatile char* const name = info.dlpi_name;
  std::size_t size = 0;
  while (name[size] != '\0') ++size;
  return {info.dlpi_name, size};
}

}  // namespace

ElfImage::ElfImage(const dl_phdr_info& info)
    : path_(PathIn(info)),
      base_(info.dlpi_addr),
      headers_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const auto& header : headers_) {
    if (header.p_type == PT_DYNAMIC) {
      dynamic_ = reinterpret_cast<ElfW(Dyn)*>(base_ + header.p_vaddr);
    }
  }
}

ElfImage::ElfImage(const link_map& module)
    : base_(module.l_addr), dynamic_(module.l_ld) {}

bool ElfImage::ModuleExports(const void* address, std::string_view name) {
  Dl_info symbol{};
  void* module = nullptr;
#if defined(__GLIBC__)
  if (dladdr1(address, &symbol, &module, RTLD_DL_LINKMAP) == 0) return false;
#else
  if (dladdr(address, &symbol) != 0) {
    module = dlopen(symbol.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
#endif
  return module != nullptr &&
         ElfImage(*static_cast<link_map*>(module)).Export(name) != nullptr;
}

bool ElfImage::Contains(Address address) const {
  return std::any_of(headers_.begin(), headers_.end(), [&](const auto& header) {
    return header.p_type == PT_LOAD && Covers(header, address - base_);
  });
}

std::pair<Address, Address> ElfImage::Extent() const {
  std::pair<Address, Address> extent = {UINTPTR_MAX, 0};
  for (const auto& header : headers_) {
    if (header.p_type != PT_LOAD) continue;
    extent.first = std::min<Address>(extent.first, base_ + header.p_vaddr);
    extent.second = base_ + header.p_vaddr + header.p_memsz;
  }
  return extent;
}

std::vector<std::pair<Address, Address>> ElfImage::Code() const {
  std::vector<std::pair<Address, Address>> segments;
  for (const auto& header : headers_) {
    if (header.p_type == PT_LOAD && (~header.p_flags & (PF_R | PF_X)) == 0) {
      const Address start = base_ + header.p_vaddr;
      segments.emplace_back(start, start + header.p_filesz);
    }
  }
  return segments;
}

// A module that was built with AddressSanitizer has poison between its
// constants. So this keeps clear of the functions that the sanitizer checks.
[[gnu::no_sanitize_address]] void ElfImage::ForEachText(
    std::string_view part,
    const std::function<void(std::string_view)>& visit) const {
  auto* search = &memmem;
  for (const ElfImage& image : LastingImages()) {
    void* const own =
        image.NameStartsWith({"libc.so"}) ? image.Export("memmem") : nullptr;
    if (own != nullptr) search = reinterpret_cast<decltype(search)>(own);
  }
  std::vector<std::string_view> code, data;
  for (const auto& header : headers_) {
    if (header.p_type == PT_LOAD && (header.p_flags & (PF_R | PF_W)) == PF_R) {
      (header.p_flags & PF_X ? code : data)
          .emplace_back(reinterpret_cast<const char*>(base_ + header.p_vaddr),
                        header.p_filesz);
    }
  }
  constexpr std::ptrdiff_t kReach = 512;
  std::array<char, 2 * kReach> text;
  volatile char* const copy = text.data();  // Or the loop becomes a memcpy.
  for (const std::string_view segment : data.empty() ? code : data) {
    const char* const first = segment.data();
    const char* const end = first + segment.size();
    for (const char* at = first; at != end; ++at) {
      at = static_cast<const char*>(search(
          at, static_cast<std::size_t>(end - at), part.data(), part.size()));
      if (at == nullptr) break;
      const char* from = at;
      while (from != first && from[-1] != '\0' && at - from < kReach) --from;
      std::size_t size = 0;
      for (; from != end && *from != '\0' && size < text.size(); ++from)
        copy[size++] = *from;
      if (from != end && *from == '\0') visit({text.data(), size});
    }
  }
}

int ElfImage::Protection(Address address) const {
  const Address page = ~(static_cast<Address>(getpagesize()) - 1);
  int protection = PROT_NONE;
  for (const auto& header : headers_) {
    // The loader rounds both ends of the read-only part down to a page.
    const Address start = base_ + header.p_vaddr;
    if (header.p_type == PT_GNU_RELRO && address >= (start & page) &&
        address < ((start + header.p_memsz) & page)) {
      return PROT_READ;
    }
    if (header.p_type == PT_LOAD && Covers(header, address - base_)) {
      protection = PROT_READ | (header.p_flags & PF_W ? PROT_WRITE : 0) |
                   (header.p_flags & PF_X ? PROT_EXEC : 0);
    }
  }
  return protection;
}

Address ElfImage::SealedPage() const {
  const Address page = ~(static_cast<Address>(getpagesize()) - 1);
  for (const auto& header : headers_) {
    const Address start = base_ + header.p_vaddr;
    if (header.p_type == PT_GNU_RELRO &&
        (start & page) != ((start + header.p_memsz) & page)) {
      return start & page;
    }
  }
  return 0;
}

ElfW(Dyn) * ElfImage::Find(ElfW(Sxword) tag) const {
  for (auto* entry = dynamic_; entry && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry;
  }
  return nullptr;
}

Address ElfImage::Value(ElfW(Sxword) tag) const {
  const auto* entry = Find(tag);
  return entry != nullptr ? entry->d_un.d_val : 0;
}

template <class T>
T* ElfImage::Pointer(ElfW(Sxword) tag) const {
  // glibc relocates some of these in place, and other loaders none.
  const Address value = Value(tag);
  if (value == 0) return nullptr;
  const bool relocated = headers_.empty() ? value >= base_ : Contains(value);
  return reinterpret_cast<T*>(relocated ? value : base_ + value);
}

std::string_view ElfImage::String(Address offset) const {
  return Pointer<const char>(DT_STRTAB) + offset;
}

std::string_view ElfImage::Name() const {
  return Find(DT_SONAME) ? String(Value(DT_SONAME)) : FileName(path_);
}

std::vector<std::string> ElfImage::Needed() const {
  std::vector<std::string> names;
  for (auto* entry = dynamic_; entry && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED) {
      names.emplace_back(FileName(String(entry->d_un.d_val)));
    }
  }
  return names;
}

void* ElfImage::Export(std::string_view name) const {
  auto* const symbols = Pointer<ElfW(Sym)>(DT_SYMTAB);
  const auto defined = [&](std::uint32_t index) -> void* {
    auto& symbol = symbols[index];
    if (symbol.st_shndx == SHN_UNDEF || String(symbol.st_name) != name ||
        ELF32_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) {
      return nullptr;
    }
    return reinterpret_cast<void*>(base_ + symbol.st_value);
  };

  if (const auto* table = Pointer<const std::uint32_t>(DT_GNU_HASH)) {
    // {buckets, first symbol, filter words, shift}, filter, buckets, chains.
    std::uint32_t hash = 5381;
    for (const char c : name) hash = hash * 33 + static_cast<std::uint8_t>(c);
    const auto* buckets = table + 4 + table[2] * (sizeof(Address) / 4);
    const auto* chains = buckets + table[0];
    if (table[0] == 0) return nullptr;
    for (std::uint32_t i = buckets[hash % table[0]]; i != 0; ++i) {
      const std::uint32_t chain = chains[i - table[1]];
      if ((chain | 1) == (hash | 1)) {
        if (void* found = defined(i)) return found;
      }
      if (chain & 1) break;
    }
  } else if (const auto* old_table = Pointer<const std::uint32_t>(DT_HASH)) {
    for (std::uint32_t i = 1; i < old_table[1]; ++i) {
      if (void* found = defined(i)) return found;
    }
  }
  return nullptr;
}

bool ElfImage::NameStartsWith(
    std::initializer_list<const char*> prefixes) const {
  return std::ranges::any_of(prefixes, [name = Name()](const char* prefix) {
    return name.starts_with(prefix);
  });
}

bool ElfImage::HasText(std::string_view text) const {
  bool found = false;
  ForEachText(text,
              [&](std::string_view each) { found |= each.ends_with(text); });
  return found;
}

bool ElfImage::IsIcdLoader() const {
  constexpr std::string_view kIcdEntry = "clIcdGetPlatformIDsKHR";
  // Some drivers export the same, and are too large to search.
  constexpr Address kLargest = 16 << 20;
  return Export("clGetPlatformIDs") && !Export(kIcdEntry) &&
         Extent().second - Extent().first <= kLargest &&
         !ImportSlots("dlsym").empty() && HasText(kIcdEntry) &&
         (HasText("OCL_ICD_VENDORS") || HasText("OpenCL/vendors/") ||
          HasText("OpenCL/vendors"));
}

bool ElfImage::IsLoader() const {
  return NameStartsWith({"libOpenCL"}) ? !Export("clIcdGetPlatformIDsKHR")
                                       : IsIcdLoader();
}

bool ElfImage::IsRuntime() const {
  return NameStartsWith({"libc.", "libm.", "libdl.", "librt.", "libpthread.",
                         "ld-", "linux-vdso", "libgcc_s.", "libstdc++.",
                         "libc++", "libasan.", "liblsan.", "libtsan.",
                         "libubsan.", "libclang_rt."});
}

template <class Relocation>
void ElfImage::FindSlots(std::span<const Relocation> relocations,
                         std::string_view name,
                         std::vector<Address*>& slots) const {
  const auto* symbols = Pointer<const ElfW(Sym)>(DT_SYMTAB);
  const auto* strings = Pointer<const char>(DT_STRTAB);
  // The linker puts imports ahead of the hashed symbols. Skipping the rest
  // keeps LLVM's megabytes of names from being paged in. A program has those
  // whose address it takes among the rest. If one has a value, that is its
  // address for the whole process, and its slot must stay as it is.
  const auto* table = Pointer<const std::uint32_t>(DT_GNU_HASH);
  const std::size_t imports =
      table != nullptr && table[1] > 1 && !path().empty() ? table[1] : SIZE_MAX;
  for (const Relocation& relocation : relocations) {
    const std::size_t index = SymbolIndex(relocation.r_info);
    if (index != 0 && index < imports && symbols[index].st_shndx == SHN_UNDEF &&
        symbols[index].st_value == 0 &&
        strings + symbols[index].st_name == name) {
      slots.push_back(reinterpret_cast<Address*>(base_ + relocation.r_offset));
    }
  }
}

std::vector<Address*> ElfImage::LinkageSlots(std::string_view name) const {
  std::vector<Address*> slots;
  const auto search = [&]<class Relocation>(const Relocation* first) {
    FindSlots(std::span(first, Value(DT_PLTRELSZ) / sizeof(Relocation)), name,
              slots);
  };
  Value(DT_PLTREL) == DT_RELA ? search(Pointer<ElfW(Rela)>(DT_JMPREL))
                              : search(Pointer<ElfW(Rel)>(DT_JMPREL));
  return slots;
}

std::vector<Address*> ElfImage::ImportSlots(std::string_view name) const {
  std::vector<Address*> slots = LinkageSlots(name);
  // Relative relocations come first and name no symbol.
  const auto search = [&]<class Relocation>(const Relocation* first,
                                            Address bytes, Address relative) {
    FindSlots(std::span(first, bytes / sizeof(Relocation)).subspan(relative),
              name, slots);
  };
  search(Pointer<ElfW(Rela)>(DT_RELA), Value(DT_RELASZ), Value(DT_RELACOUNT));
  search(Pointer<ElfW(Rel)>(DT_REL), Value(DT_RELSZ), Value(DT_RELCOUNT));
  return slots;
}

std::vector<std::pair<Address*, Address>> ElfImage::OwnSlots(
    std::string_view prefix) const {
  std::vector<std::pair<Address*, Address>> slots;
  const auto* symbols = Pointer<const ElfW(Sym)>(DT_SYMTAB);
  const auto search = [&]<class Relocation>(const Relocation* first,
                                            Address bytes) {
    for (const auto& each : std::span(first, bytes / sizeof(Relocation))) {
      const auto& symbol = symbols[SymbolIndex(each.r_info)];
      const std::string_view name = String(symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF &&
          ELF32_ST_TYPE(symbol.st_info) == STT_FUNC &&
          name.starts_with(prefix) && name.size() > prefix.size() &&
          name[prefix.size()] >= 'A' && name[prefix.size()] <= 'Z') {
        slots.emplace_back(reinterpret_cast<Address*>(base_ + each.r_offset),
                           base_ + symbol.st_value);
      }
    }
  };
  search(Pointer<ElfW(Rela)>(DT_RELA), Value(DT_RELASZ));
  search(Pointer<ElfW(Rel)>(DT_REL), Value(DT_RELSZ));
  if (Value(DT_PLTREL) == DT_RELA) {
    search(Pointer<ElfW(Rela)>(DT_JMPREL), Value(DT_PLTRELSZ));
  } else {
    search(Pointer<ElfW(Rel)>(DT_JMPREL), Value(DT_PLTRELSZ));
  }
  return slots;
}

std::span<Address> ElfImage::FiniArray() const {
  return {Pointer<Address>(DT_FINI_ARRAY),
          Value(DT_FINI_ARRAYSZ) / sizeof(Address)};
}

Address* ElfImage::Word(ElfW(Sxword) tag) const {
  auto* entry = Find(tag);
  return entry ? reinterpret_cast<Address*>(&entry->d_un.d_ptr) : nullptr;
}

void ForEachImage(const std::function<bool(const ElfImage&)>& visit) {
  // An exception must not pass through libc, which holds a lock here.
  struct Walk {
    const std::function<bool(const ElfImage&)>& visit;
    std::exception_ptr failure;
  } walk{visit, nullptr};
  const ForkGuard guard;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        auto& state = *static_cast<Walk*>(data);
        try {
          return state.visit(ElfImage(*info)) ? 0 : 1;
        } catch (const std::bad_alloc&) {
          state.failure = std::current_exception();
          return 1;
        }
      },
      &walk);
  if (walk.failure) std::rethrow_exception(walk.failure);
}

std::span<const ElfImage> LastingImages() {
  return MadeOnce([] {
    std::vector<ElfImage> images;
    ForEachImage([&](const ElfImage& image) {
      if (image.Contains(getauxval(AT_PHDR)) ||
          image.NameStartsWith({"libc.", "libdl.", "ld-musl"})) {
        images.push_back(image);
      }
      return true;
    });
    return images;
  });
}

std::uint64_t ModulesEverLoaded() {
  const ForkGuard guard;
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        *static_cast<std::uint64_t*>(data) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

std::string_view FileName(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace clguard::platform
