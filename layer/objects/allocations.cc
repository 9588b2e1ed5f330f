#include "layer/objects/allocations.h"

#include <algorithm>
#include <map>

#include "layer/objects/lifetime.h"
#include "layer/objects/queue_work.h"
#include "layer/platform/lock.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;
using platform::Lock;

// By first byte, descending, so that lower_bound finds the one that could
// contain a pointer. Null until the program allocates, which most never do.
using Index = std::map<const void*, Record*, std::greater<>>;
constinit std::atomic<Index*> by_address = nullptr;

}  // namespace

void AddAllocation(Type type, std::uint16_t flags, Record& context,
                   const void* pointer, std::size_t size) {
  Record* const record =
      Register({type, AllocationKey(pointer), &context, flags, size});
  if (record == nullptr) return;
  report::Attempt([&] {
    const Guard guard(Lock::kAllocations);
    if (by_address == nullptr) by_address = new Index;
    by_address.load()->insert_or_assign(pointer, record);
  });
}

void RemoveAllocation(const Record& allocation) {
  if (by_address == nullptr) return;
  const Guard guard(Lock::kAllocations);
  const auto found = by_address.load()->find(HandleOf<const void*>(allocation));
  if (found != by_address.load()->end() && found->second == &allocation) {
    by_address.load()->erase(found);
  }
}

Record* AllocationAt(const void* pointer) {
  if (by_address == nullptr) return nullptr;
  const Guard guard(Lock::kAllocations);
  const auto found = by_address.load()->lower_bound(pointer);
  if (found == by_address.load()->end()) return nullptr;
  const auto offset = reinterpret_cast<std::uintptr_t>(pointer) -
                      reinterpret_cast<std::uintptr_t>(found->first);
  return offset < found->second->payload() ? found->second : nullptr;
}

bool IsInUse(const Record& allocation) {
  if (allocation.Load().holds == 0) return false;
  bool in_use = false;
  report::Attempt([&] {
    for (const auto& work : AllQueues()) {
      work->Reap(QueueWork::Certainty::kAsk);
      // Without its event, a released queue's command may well be done.
      work->ForEachPending([&](const Pending& entry) {
        in_use |= entry.event.get() != nullptr &&
                  std::any_of(entry.allocations.begin(),
                              entry.allocations.end(), [&](const Hold& used) {
                                return used.get() == &allocation;
                              });
      });
    }
  });
  return in_use;
}

}  // namespace clguard::objects
