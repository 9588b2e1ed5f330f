#include "layer/platform/exit/linux/exit_list.h"

#include <link.h>

#include "layer/platform/os/linux/safe_reader.h"

// glibc changes these words under a lock that the sanitizers cannot see.
#define CLGUARD_READS_LIBC __attribute__((no_sanitize("address", "thread")))

namespace clguard::platform {
namespace {

constexpr long kFree = 0;
constexpr long kCxaAtexit = 4;  // Also the highest flavor.

void CountCall(void* counter, int /*status*/) { ++*static_cast<int*>(counter); }

struct Segment {
  uintptr_t inside;  // Any address in the module.
  uintptr_t module_begin = 0;
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

int FindWritableSegment(dl_phdr_info* info, size_t /*size*/, void* data) {
  auto& wanted = *static_cast<Segment*>(data);
  Segment found{wanted.inside, info->dlpi_addr};
  bool matches = false;
  for (int i = 0; i < info->dlpi_phnum; ++i) {
    const auto& header = info->dlpi_phdr[i];
    if (header.p_type != PT_LOAD) continue;
    const uintptr_t begin = info->dlpi_addr + header.p_vaddr;
    matches |= wanted.inside - begin < header.p_memsz;
    if (header.p_flags & PF_W) {
      found.begin = (begin + sizeof(void*) - 1) & ~(sizeof(void*) - 1);
      found.end = begin + header.p_memsz;
    }
  }
  if (matches) wanted = found;
  return matches;
}

}  // namespace

// More entries than fit in a block, each with its own argument. They live in
// static storage because some C libraries cannot remove them again.
class ExitList::Probes {
 public:
  static constexpr int kCount = kEntriesPerBlock + 8;

  explicit Probes(ExitList& list) : list_(list) {
    for (int& counter : counters_) {
      registered_ &= list_.add_(CountCall, &counter, counters_) == 0;
    }
  }
  ~Probes() { list_.finalize_(counters_); }

  bool registered() const { return registered_; }
  const void* module() const { return counters_; }
  const void* argument(int index) const { return &counters_[index]; }

 private:
  static inline int counters_[kCount];
  ExitList& list_;
  bool registered_ = true;
};

// Visits the entries in use, newest first, until `visit` returns false. Starts
// again whenever another thread changes the head.
template <class Visit>
CLGUARD_READS_LIBC void ExitList::ForEach(Visit visit) {
  Block* head = __atomic_load_n(head_, __ATOMIC_ACQUIRE);
  for (Block* block = head; block != nullptr;) {
    const size_t used = __atomic_load_n(&block->used, __ATOMIC_ACQUIRE);
    Block* const next = __atomic_load_n(&block->next, __ATOMIC_ACQUIRE);
    // Those two words mean nothing if exit() has freed the block.
    if (Block* now = __atomic_load_n(head_, __ATOMIC_ACQUIRE); now != head) {
      block = head = now;
      continue;
    }
    for (size_t i = used; i > 0; --i) {
      Entry& entry = block->entries[i - 1];
      if (__atomic_load_n(&entry.flavor, __ATOMIC_ACQUIRE) == kCxaAtexit &&
          !visit(*block, entry)) {
        return;
      }
    }
    block = next;
  }
}

const char* ExitList::Open() {
  if (add_ == nullptr || finalize_ == nullptr) return "libc was not found";
  const Probes probes(*this);
  if (!probes.registered()) return "an exit handler could not be registered";
  if (const char* fault = FindHead(probes)) return fault;
  if (const char* fault = CheckLayout(probes)) return fault;
  return CheckRemoveAndRestore();
}

// The head is the one word in libc's data from which a well-formed chain leads
// to the newest probe. That need not be in the first block, which stays in the
// chain when it empties.
CLGUARD_READS_LIBC const char* ExitList::FindHead(const Probes& probes) {
  constexpr int kMostBlocks = 1 << 16;
  const SafeReader reader;
  const auto leads_to_probe = [&](const Block* address) {
    Block block{};
    for (int i = 0; i < kMostBlocks && address != nullptr; ++i) {
      if (!reader.Read(address, &block, sizeof block) ||
          block.used > kEntriesPerBlock || block.next == address) {
        return false;
      }
      for (size_t j = 0; j < kEntriesPerBlock; ++j) {
        const Entry& entry = block.entries[j];
        if (entry.flavor < kFree || entry.flavor > kCxaAtexit) return false;
        if (j < block.used && entry.flavor == kCxaAtexit &&
            entry.argument == probes.argument(Probes::kCount - 1)) {
          return true;
        }
      }
      address = block.next;
    }
    return false;
  };

  Segment data{reinterpret_cast<uintptr_t>(add_)};
  dl_iterate_phdr(FindWritableSegment, &data);
  int heads = 0;
  for (uintptr_t at = data.begin; at + sizeof(void*) <= data.end;
       at += sizeof(void*)) {
    auto** word = reinterpret_cast<Block**>(at);
    const auto value = reinterpret_cast<uintptr_t>(*word);
    // With this many probes the newest block is on the heap, not in libc.
    if (value == 0 || value % alignof(Block) != 0 ||
        (value >= data.module_begin && value < data.end)) {
      continue;
    }
    if (leads_to_probe(*word)) {
      head_ = word;
      ++heads;
    }
  }
  if (heads == 0) return "libc's list of exit handlers was not found";
  return heads == 1 ? nullptr : "libc's list of exit handlers is ambiguous";
}

const char* ExitList::CheckLayout(const Probes& probes) {
  int expected = Probes::kCount - 1;
  const Block* first_block = nullptr;
  bool crossed_blocks = false;
  ForEach([&](const Block& block, const Entry& entry) {
    if (entry.module != probes.module()) return true;
    if (entry.argument == probes.argument(Probes::kCount - 1)) {
      expected = Probes::kCount - 1;  // The walk may have started again.
    }
    if (entry.argument != probes.argument(expected)) return false;
    if (first_block == nullptr) first_block = &block;
    crossed_blocks |= &block != first_block;
    return --expected >= 0;
  });
  return expected < 0 && crossed_blocks
             ? nullptr
             : "libc's exit handlers are not laid out as expected";
}

ExitList::Entry ExitList::AddAndTake(Handler function, void* argument) {
  struct OneEntry final : Taker {
    bool Offer(const Entry& entry) override {
      if (entry.module == this) copy = entry;
      return entry.module == this;
    }
    Entry copy{};
  } taker;
  add_(function, argument, &taker);
  Take(taker);
  finalize_(&taker);
  return taker.copy;
}

uintptr_t ExitList::AsStored(Handler function) {
  return AddAndTake(function, nullptr).function;
}

const char* ExitList::CheckRemoveAndRestore() {
  static int calls;
  calls = 0;
  const Entry copy = AddAndTake(CountCall, &calls);
  if (calls != 0 || copy.flavor != kCxaAtexit) {
    return "an exit handler could not be removed";
  }
  Run(copy);
  return calls == 1 ? nullptr : "an exit handler could not be restored";
}

void ExitList::Take(Taker& taker) {
  ForEach([&](Block&, Entry& entry) {
    // A copy, since exit() may get to the entry before the taker is done.
    if (const Entry copy = entry; taker.Offer(copy)) {
      __sync_bool_compare_and_swap(&entry.flavor, kCxaAtexit, kFree);
    }
    return true;
  });
}

void ExitList::Run(const Entry& entry) {
  // Only glibc can unmangle the function. So register a marker, put the copy
  // in its place, and have glibc finalise the marker's made-up module.
  int marker = 0;
  if (add_(CountCall, &marker, &marker) != 0) return;
  ForEach([&](Block&, Entry& slot) {
    if (slot.module != &marker) return true;
    slot.function = entry.function;
    slot.argument = entry.argument;
    return false;
  });
  finalize_(&marker);
}

void ExitList::Follow(const void* module) {
  ForEach([&](const Block& block, const Entry& entry) {
    if (entry.module != module) return true;
    const auto used = static_cast<size_t>(&entry - block.entries) + 1;
    __atomic_store_n(&followed_used_, used, __ATOMIC_RELAXED);
    __atomic_store_n(&followed_block_, &block, __ATOMIC_RELAXED);
    return false;
  });
}

CLGUARD_READS_LIBC bool ExitList::FollowedIsNewest() const {
  const Block* block = __atomic_load_n(&followed_block_, __ATOMIC_RELAXED);
  const size_t used = __atomic_load_n(&followed_used_, __ATOMIC_RELAXED);
  // A full block says nothing about the next one.
  return block != nullptr && used < kEntriesPerBlock && block->used == used;
}

}  // namespace clguard::platform
