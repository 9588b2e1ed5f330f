#include "layer/platform/hooks/heap_hooks.h"

#include <algorithm>
#include <new>
#include <utility>

#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/threads.h"

#if defined(_WIN32)
#include <windows.h>
#endif

namespace clguard::platform {
namespace {

// No hooked function has more than three parameters, each of a word. A spare
// word does no harm where the caller cleans the stack.
using Word = std::uintptr_t;

constinit std::atomic<FreeTaker> free_taker = nullptr;
// How many logs there are, so that most calls need no thread-local. Relaxed,
// because a thread must see only its own.
constinit std::atomic<int> open_logs = 0;
constinit thread_local AllocationLog* current_log CLGUARD_FAST_TLS = nullptr;

[[gnu::always_inline]] inline AllocationLog* ActiveLog() {
  if (open_logs.load(std::memory_order_relaxed) == 0) [[likely]] {
    return nullptr;
  }
  return IsDetaching() ? nullptr : current_log;
}

[[gnu::always_inline]] inline void Offer(const FreeCall& call) {
  if (call.block == nullptr || IsDetaching()) return call();
  free_taker.load(std::memory_order_relaxed)(call.block, call.second,
                                             call.third, call.function);
}

[[gnu::noinline]] void LogAndOffer(void* block, Word second, Word third,
                                   FreeCall::Function* function) {
  if (AllocationLog* log = ActiveLog())
    log->Remove(reinterpret_cast<Address>(block));
  Offer({function, block, second, third});
}

[[gnu::always_inline]] inline void OfferOrFree(const FreeCall& call) {
  open_logs.load(std::memory_order_relaxed) == 0
      ? Offer(call)
      : LogAndOffer(call.block, call.second, call.third, call.function);
}

struct FreeHook {
  template <Next& kNext>
  static void Call(void* block, Word second, Word third) {
    OfferOrFree({As<FreeCall::Function>(kNext), block, second, third});
  }
};

// `kBlockOf` reads the new block from the result and the arguments.
template <HeapBlock (*kBlockOf)(Word result, Word, Word, Word)>
struct AllocateHook {
  template <Next& kNext>
  static Word Call(Word first, Word second, Word third) {
    auto* const next = As<Word(Word, Word, Word)>(kNext);
    AllocationLog* const log = ActiveLog();
    if (log == nullptr) return next(first, second, third);
    const Word result = next(first, second, third);
    log->Add(kBlockOf(result, first, second, third));
    return result;
  }
};

HeapBlock SizeFirst(Word result, Word size, Word, Word) {
  return {result, size};
}

HeapBlock CountAndSize(Word result, Word count, Word size, Word) {
  return {result, count * size};
}

constexpr auto kFreeHook = HookFor<FreeHook>;
constexpr auto kSizeFirst = HookFor<AllocateHook<SizeFirst>>;
constexpr auto kCountAndSize = HookFor<AllocateHook<CountAndSize>>;

#if defined(_WIN32)

// What a C runtime that is linked statically calls.
struct HeapFreeHook {
  template <Next& kNext>
  static BOOL WINAPI Call(HANDLE heap, DWORD flags, void* block) {
    // A private heap may be destroyed before a late free.
    if (heap != GetProcessHeap()) {
      return As<decltype(HeapFree)>(kNext)(heap, flags, block);
    }
    const auto function = [](void* late, Word late_flags, Word) {
      As<decltype(HeapFree)>(kNext)(GetProcessHeap(),
                                    static_cast<DWORD>(late_flags), late);
    };
    OfferOrFree({function, block, flags, 0});
    return TRUE;
  }
};

struct HeapAllocHook {
  template <Next& kNext>
  static void* WINAPI Call(HANDLE heap, DWORD flags, SIZE_T size) {
    void* const block = As<decltype(HeapAlloc)>(kNext)(heap, flags, size);
    if (AllocationLog* log = ActiveLog(); log && heap == GetProcessHeap()) {
      log->Add({reinterpret_cast<Address>(block), size});
    }
    return block;
  }
};

constexpr Redirection kFrees[] = {{"free", kFreeHook},
                                  {"_aligned_free", kFreeHook},
                                  {"HeapFree", HookFor<HeapFreeHook>}};
constexpr Redirection kAllocations[] = {{"malloc", kSizeFirst},
                                        {"_aligned_malloc", kSizeFirst},
                                        {"calloc", kCountAndSize},
                                        {"HeapAlloc", HookFor<HeapAllocHook>}};

#else

HeapBlock SizeSecond(Word result, Word, Word size, Word) {
  return {result, size};
}

HeapBlock ThroughPointer(Word error, Word out, Word, Word size) {
  return {static_cast<int>(error) == 0 ? *reinterpret_cast<Word*>(out) : 0,
          size};
}

constexpr Redirection kFrees[] = {
    {"free", kFreeHook},
    {"_ZdlPv", kFreeHook},
    {"_ZdlPv" CLGUARD_MANGLED_SIZE, kFreeHook},
    {"_ZdlPvSt11align_val_t", kFreeHook},
    {"_ZdlPv" CLGUARD_MANGLED_SIZE "St11align_val_t", kFreeHook}};
constexpr Redirection kAllocations[] = {
    {"malloc", kSizeFirst},
    {"calloc", kCountAndSize},
    {"aligned_alloc", HookFor<AllocateHook<SizeSecond>>},
    {"memalign", HookFor<AllocateHook<SizeSecond>>},
    {"posix_memalign", HookFor<AllocateHook<ThroughPointer>>},
    {"_Znw" CLGUARD_MANGLED_SIZE, kSizeFirst},
    {"_Znw" CLGUARD_MANGLED_SIZE "RKSt9nothrow_t", kSizeFirst},
    {"_Znw" CLGUARD_MANGLED_SIZE "St11align_val_t", kSizeFirst},
    {"_Znw" CLGUARD_MANGLED_SIZE "St11align_val_tRKSt9nothrow_t", kSizeFirst}};

#endif

}  // namespace

bool HookHeap(Address address, FreeTaker taker) {
  free_taker = taker;
  return RedirectImports(address, kFrees) &&
         RedirectImports(address, kAllocations);
}

AllocationLog::AllocationLog() : outer_(std::exchange(current_log, this)) {
  open_logs.fetch_add(1, std::memory_order_relaxed);
}

AllocationLog::~AllocationLog() {
  open_logs.fetch_sub(1, std::memory_order_relaxed);
  current_log = outer_;
}

AllocationLog* AllocationLog::Current() { return ActiveLog(); }

std::optional<HeapBlock> AllocationLog::BlockAround(Address address) const {
  const auto found = std::find_if(
      blocks_.rbegin(), blocks_.rend(),
      [&](HeapBlock block) { return address - block.start < block.size; });
  return found != blocks_.rend() ? std::optional(*found) : std::nullopt;
}

void AllocationLog::Add(HeapBlock block) {
  // A call that compiles makes millions, and each free searches the list.
  constexpr std::size_t kMostBlocks = 4096;
  if (block.start == 0 || blocks_.size() == kMostBlocks) return;
  try {
    blocks_.push_back(block);
  } catch (const std::bad_alloc&) {  // Then that block is not found.
  }
}

void AllocationLog::Remove(Address start) {
  const auto found =
      std::find_if(blocks_.rbegin(), blocks_.rend(),
                   [&](HeapBlock block) { return block.start == start; });
  if (found != blocks_.rend()) blocks_.erase(std::next(found).base());
}

}  // namespace clguard::platform
