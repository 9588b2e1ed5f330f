#include "layer/tools/scripts/player/pages.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace clguard::scripts {

#ifdef _WIN32

void* MapPages(std::size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
}

void UnmapPages(void* pages, std::size_t) {
  VirtualFree(pages, 0, MEM_RELEASE);
}

#else

void* MapPages(std::size_t bytes) {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

void UnmapPages(void* pages, std::size_t bytes) { munmap(pages, bytes); }

#endif

}  // namespace clguard::scripts
