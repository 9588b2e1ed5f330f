#include "layer/objects/mappings.h"

#include <map>

#include "layer/objects/lifetime.h"
#include "layer/objects/queue_work.h"
#include "layer/platform/lock.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;
using platform::Lock;

struct Open {
  std::multimap<const void*, Mapping> by_pointer;
  std::size_t next_purge = 0;

  void Purge() {
    std::erase_if(by_pointer, [](const auto& entry) {
      const Record* mem = entry.second.mem.get();
      return mem == nullptr || mem->Load().life == Life::kDead;
    });
    next_purge = by_pointer.size() * 2 + 64;
  }
};

Open& Mappings() {
  static Open* const open = new Open;
  return *open;
}

}  // namespace

void AddMapping(Record& mem, void* pointer, Record& queue) {
  CountCreation(Type::kMapping);
  const Mapping mapping{
      WeakRef(mem), pointer, WeakRef(queue), WorkOf(queue).device(),
      options.stack_when_made() ? report::CaptureStack() : report::kNoStack};
  report::Attempt([&] {
    const Guard guard(Lock::kMappings);
    Open& open = Mappings();
    if (open.by_pointer.size() >= open.next_purge) open.Purge();
    open.by_pointer.emplace(pointer, mapping);
  });
}

void RemoveMapping(const Record& mem, void* pointer) {
  report::Attempt([&] {
    const Guard guard(Lock::kMappings);
    auto& open = Mappings().by_pointer;
    for (auto [entry, end] = open.equal_range(pointer); entry != end; ++entry) {
      if (entry->second.mem.get() == &mem) {
        open.erase(entry);
        return;
      }
    }
  });
}

bool IsMapped(const Record& mem) {
  if (CreatedCount(Type::kMapping) == 0) return false;
  bool mapped = false;
  report::Attempt([&] {
    const Guard guard(Lock::kMappings);
    for (const auto& entry : Mappings().by_pointer) {
      mapped |= entry.second.mem.get() == &mem;
    }
  });
  return mapped;
}

std::vector<Mapping> OpenMappings() {
  std::vector<Mapping> mappings;
  const Guard guard(Lock::kMappings);
  Mappings().Purge();
  for (const auto& entry : Mappings().by_pointer) {
    mappings.push_back(entry.second);
  }
  return mappings;
}

}  // namespace clguard::objects
