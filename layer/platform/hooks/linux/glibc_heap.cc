#include "layer/platform/hooks/linux/glibc_heap.h"

#include <unistd.h>

#include <array>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "layer/platform/hooks/block_sizes.h"
#include "layer/platform/hooks/linux/patch.h"
#include "layer/platform/os/process.h"

namespace clguard::platform {
namespace {

// What lies before each block. The low bits of `word` are flags.
struct Chunk {
  std::size_t size() const { return word & ~std::size_t{7}; }
  bool follows_one_in_use() const { return (word & 1) != 0; }
  bool is_mapped() const { return (word & 2) != 0; }
  bool is_plausible() const {
    return size() >= 2 * sizeof(Chunk) && size() % sizeof(Chunk) == 0;
  }

  std::size_t previous_size;
  std::size_t word;
};

std::optional<Chunk> ChunkAt(Address address) {
  Chunk chunk{};
  return ReadMemory(reinterpret_cast<void*>(address), &chunk, sizeof chunk)
             ? std::optional(chunk)
             : std::nullopt;
}

// The 47th field of the process's status. The second may hold spaces.
Address StartOfBreak() {
  std::string text;
  std::ignore = ReadFile("/proc/self/stat", text);
  const std::vector<std::string> fields =
      absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
  Address start = 0;
  return fields.size() > 44 && absl::SimpleAtoi(fields[44], &start) ? start : 0;
}

}  // namespace

std::optional<std::size_t> GlibcRoomAt(Address start) {
  const auto chunk = ChunkAt(start - sizeof(Chunk));
  if (!chunk || !chunk->is_plausible()) return std::nullopt;
  if (chunk->is_mapped()) return chunk->size() - sizeof(Chunk);
  const auto next = ChunkAt(start - sizeof(Chunk) + chunk->size());
  if (!next || !next->follows_one_in_use()) return std::nullopt;
  return chunk->size() - sizeof(std::size_t);
}

std::optional<std::size_t> GlibcRoomOfMappedAt(Address start) {
  constexpr std::size_t kLeast = 64 << 10;
  if (start % PageSize() != sizeof(Chunk)) return std::nullopt;
  const auto chunk = ChunkAt(start - sizeof(Chunk));
  if (!chunk || chunk->previous_size != 0 || chunk->word % PageSize() != 2 ||
      chunk->size() < kLeast) {
    return std::nullopt;
  }
  return chunk->size() - sizeof(Chunk);
}

void NoteGlibcBlocks() {
  constexpr std::size_t kMostChunks = 200'000;
  const auto end = reinterpret_cast<Address>(sbrk(0));
  Address at = (StartOfBreak() + sizeof(Chunk) - 1) & ~(sizeof(Chunk) - 1);
  std::array<Chunk, 4096 / sizeof(Chunk)> page{};
  Address page_start = 0;
  std::optional<HeapBlock> last;
  for (std::size_t count = 0; at != 0 && at < end && count < kMostChunks;
       ++count) {
    if (at - page_start >= sizeof page) {
      page_start = at - at % sizeof page;
      if (!ReadMemory(reinterpret_cast<void*>(page_start), &page,
                      sizeof page)) {
        return;
      }
    }
    const Chunk& chunk = page[(at - page_start) / sizeof(Chunk)];
    // Another thread has changed the heap, or it is not glibc's.
    if (!chunk.is_plausible() || chunk.is_mapped() || chunk.size() > end - at) {
      return;
    }
    if (last && chunk.follows_one_in_use()) NoteBlock({*last, last->size});
    last = {at + sizeof(Chunk), chunk.size() - sizeof(std::size_t)};
    at += chunk.size();
  }
}

}  // namespace clguard::platform
