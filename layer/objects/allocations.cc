#include "layer/objects/allocations.h"

#include <map>

#include "layer/objects/lifetime.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;

// By first byte. A freed one's entry stays until it is in the way, or a purge.
using Index = std::map<const char*, WeakRef>;
constinit Index* by_address ABSL_GUARDED_BY(locks::allocations) = nullptr;
constinit std::size_t next_purge ABSL_GUARDED_BY(locks::allocations) = 0;
constinit std::atomic<bool> any_allocation = false;

Record* IfAllocated(WeakRef allocation) {
  Record* const record = allocation.get();
  return record && record->Load().life == Life::kHeld ? record : nullptr;
}

}  // namespace

void AddAllocation(Type type, std::uint16_t flags, Record& context,
                   const void* pointer, std::size_t size) {
  const Hold held_context(&context);  // Freeing it will take the context.
  if (!held_context) return;
  Record* const record =
      Register({type, AllocationKey(pointer), &context,
                static_cast<std::uint16_t>(flags | kHasHostSide), size});
  if (record == nullptr) return;
  report::IgnoringOom([&] {
    const Guard guard(locks::allocations);
    if (by_address == nullptr) by_address = new Index;
    any_allocation = true;
    if (by_address->size() >= next_purge) {
      std::erase_if(*by_address, [](const auto& entry) {
        return !IfAllocated(entry.second);
      });
      next_purge = by_address->size() * 2 + 64;
    }
    const auto* const start = static_cast<const char*>(pointer);
    by_address->erase(by_address->lower_bound(start),
                      by_address->lower_bound(start + size));
    by_address->insert_or_assign(start, WeakRef(*record));
  });
}

bool AnyAllocation() { return any_allocation; }

Record* AllocationAt(const void* pointer) {
  if (!any_allocation) return nullptr;
  const auto* const byte = static_cast<const char*>(pointer);
  const Guard guard(locks::allocations);
  auto found = by_address->upper_bound(byte);
  if (found == by_address->begin()) return nullptr;
  Record* const record = IfAllocated((--found)->second);
  return record && byte < found->first + record->extra().size() ? record
                                                                : nullptr;
}

}  // namespace clguard::objects
