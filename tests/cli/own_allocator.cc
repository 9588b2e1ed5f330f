// Linked into a program, this replaces malloc and operator new with allocators
// whose blocks no other can free, and makes the linker copy std::cerr and
// `environ` into the program.

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <iostream>

namespace {

constexpr std::size_t kAlignment = alignof(std::max_align_t);

// Stands before each block. libc's free takes the tag for a bad size.
enum class Tag : std::size_t { kMalloc = 1, kNew = 4 };
struct alignas(kAlignment) Header {
  std::size_t size;
  Tag tag;
};

alignas(kAlignment) char arena[std::size_t{1} << 30];
constinit std::atomic<std::size_t> used = 0;

void* Allocate(std::size_t size, Tag tag) {
  const std::size_t step =
      sizeof(Header) + (size / kAlignment + 1) * kAlignment;
  const std::size_t start = used.fetch_add(step);
  if (start + step > sizeof(arena)) std::abort();
  return new (arena + start) Header{size, tag} + 1;
}

// Blocks from libc's aligned allocators are left alone.
void Free(void* block, Tag tag) {
  if (block > arena && block < std::end(arena) &&
      static_cast<Header*>(block)[-1].tag != tag) {
    std::abort();
  }
}

[[maybe_unused]] const bool kUsesCopies =
    std::cerr.good() && environ != nullptr;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
void* malloc(std::size_t size) noexcept { return Allocate(size, Tag::kMalloc); }
void free(void* block) noexcept { Free(block, Tag::kMalloc); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return Allocate(count * size, Tag::kMalloc);
}
void* realloc(void* block, std::size_t size) noexcept {
  void* moved = Allocate(size, Tag::kMalloc);
  if (block == nullptr) return moved;
  const std::size_t old_size = static_cast<Header*>(block)[-1].size;
  return std::memcpy(moved, block, std::min(size, old_size));
}
}
void* operator new(std::size_t size) { return Allocate(size, Tag::kNew); }
void operator delete(void* block) noexcept { Free(block, Tag::kNew); }
void operator delete(void* block, std::size_t) noexcept {
  Free(block, Tag::kNew);
}
#pragma GCC visibility pop
