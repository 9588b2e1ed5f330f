// Watches what a driver's library allocates and frees, through its imports.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_HEAP_HOOKS_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_HEAP_HOOKS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "layer/platform/os/modules.h"

// How the Itanium ABI's names spell size_t.
#if SIZE_MAX > UINT32_MAX
#define CLGUARD_MANGLED_SIZE "m"
#else
#define CLGUARD_MANGLED_SIZE "j"
#endif

namespace clguard::platform {

// A call of free or operator delete that can be made later: to the function
// that the import named, with the size and the alignment if it had them.
struct FreeCall {
  using Function = void(void*, std::uintptr_t, std::uintptr_t);

  void operator()() const { function(block, second, third); }

  Function* function;
  void* block;
  std::uintptr_t second;
  std::uintptr_t third;
};

// Hears of every free in the module, on any thread, and makes the call then or
// later. It takes a FreeCall's fields, in the registers that they came in.
using FreeTaker = void (*)(void* block, std::uintptr_t second,
                           std::uintptr_t third, FreeCall::Function* function);

// There is one taker per process. Returns false if the module at `address`
// imports no function that frees.
bool HookHeap(Address address, FreeTaker taker);

struct HeapBlock {
  Address start;
  std::size_t size;
};

// While it lasts, lists the blocks that hooked modules allocate on this thread.
class AllocationLog {
 public:
  AllocationLog();
  ~AllocationLog();
  AllocationLog(const AllocationLog&) = delete;
  AllocationLog& operator=(const AllocationLog&) = delete;

  // This thread's innermost one, or null.
  static AllocationLog* Current();

  // The block that `address` lies in, unless it has been freed again.
  std::optional<HeapBlock> BlockAround(Address address) const;

  void Add(HeapBlock block);
  void Remove(Address start);

 private:
  AllocationLog* outer_;
  std::vector<HeapBlock> blocks_;  // Oldest first.
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_HEAP_HOOKS_H_
