// Reads the dynamic symbols and the interpreter of an ELF file.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_ELF_FILE_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_ELF_FILE_H_

#include <link.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace clguard::platform {

// A file that is missing, damaged, or not ELF of this program's word size
// reads as empty. Views last as long as the object.
class ElfFile {
 public:
  struct Symbol {
    std::string_view name;  // Followed by a null byte.
    bool defined;
    bool weak;
    bool is_thread_local;
  };

  explicit ElfFile(const char* path);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  // Null if the file reads as empty.
  const ElfW(Ehdr) * header() const;
  std::string_view bytes() const { return bytes_; }
  std::string_view Interpreter() const;
  std::vector<Symbol> Symbols() const;

 private:
  // Empty unless all of it lies inside the file.
  template <class T>
  std::span<const T> Array(std::size_t offset, std::size_t count) const;
  std::string_view String(std::size_t offset) const;

  std::string_view bytes_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_ELF_FILE_H_
