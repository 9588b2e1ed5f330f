#include "layer/report/journal_format.h"

#include "layer/platform/os/process.h"

namespace clguard::journal {

std::uint64_t BuildOf(const std::string& path) {
  using std::string_view_literals::operator""sv;
  // The type and owner of an ELF note. The size of its value lies before them.
  constexpr std::string_view kBuildId = "\3\0\0\0GNU\0"sv;
  constexpr std::size_t kPage = 4096;
  std::string start;
  platform::ReadFile(path, start, kPage - 1);
  // With no such note, the headers have the sections' sizes, and PE's the time.
  std::string_view mark = std::string_view(start).substr(0, kPage);
  if (const std::size_t at = mark.find(kBuildId); at != mark.npos && at >= 4) {
    mark = mark.substr(at + kBuildId.size(),
                       static_cast<unsigned char>(mark[at - 4]));
  }
  return mark.empty() ? 0 : HashOf(mark);
}

// FNV-1a, since it must be the same in every build.
std::uint64_t HashOf(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  }
  return hash;
}

}  // namespace clguard::journal
