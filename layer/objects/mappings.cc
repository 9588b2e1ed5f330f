#include "layer/objects/mappings.h"

#include <map>

#include "layer/objects/lifetime.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;

struct Open {
  // By the memory object's record and generation, and the pointer.
  using Key = std::tuple<const Record*, std::uint32_t, const void*>;
  std::multimap<Key, Mapping> mappings;
  // Those that went with their memory objects, by stack.
  std::map<report::StackId, std::uint64_t> lost;
  std::size_t next_purge = 0;

  void Purge() {
    std::erase_if(mappings, [&](const auto& entry) {
      const Record* mem = entry.second.mem.get();
      if (mem != nullptr && mem->Load().life <= Life::kReleased) return false;
      if (!entry.second.is_forgiven) ++lost[entry.second.made];
      return true;
    });
    next_purge = mappings.size() * 2 + 64;
  }
};

Open& Mappings() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::mappings) {
  static Open* const open = new Open;
  return *open;
}

Open::Key KeyOf(const Record& mem, const void* pointer) {
  return {&mem, mem.generation(), pointer};
}

}  // namespace

void AddMapping(Record& mem, void* pointer, Record& queue,
                cl_device_id device) {
  CountCreation(Type::kMapping);
  mem.Mark(kWasMapped);
  const Mapping mapping{
      WeakRef(mem), pointer, WeakRef(queue), device,
      options.stack_when_made() ? report::CaptureStack() : report::kNoStack};
  report::IgnoringOom([&] {
    const Guard guard(locks::mappings);
    Open& open = Mappings();
    if (open.mappings.size() >= open.next_purge) open.Purge();
    open.mappings.emplace(KeyOf(mem, pointer), mapping);
  });
}

void RemoveMapping(const Record& mem, void* pointer) {
  report::IgnoringOom([&] {
    const Guard guard(locks::mappings);
    Mappings().mappings.extract(KeyOf(mem, pointer));
  });
}

std::vector<const void*> MappedPointers(const Record& mem) {
  std::vector<const void*> pointers;
  if (!mem.Has(kWasMapped)) return pointers;
  const Guard guard(locks::mappings);
  for (auto at = Mappings().mappings.lower_bound(KeyOf(mem, nullptr));
       at != Mappings().mappings.end() && at->second.mem.get() == &mem; ++at) {
    pointers.push_back(at->second.pointer);
  }
  return pointers;
}

bool IsMapped(const Record& mem) {
  if (!mem.Has(kWasMapped)) return false;
  const Guard guard(locks::mappings);
  const auto first = Mappings().mappings.lower_bound(KeyOf(mem, nullptr));
  return first != Mappings().mappings.end() && first->second.mem.get() == &mem;
}

std::vector<Mapping> OpenMappings() {
  std::vector<Mapping> mappings;
  const Guard guard(locks::mappings);
  Mappings().Purge();
  for (const auto& entry : Mappings().mappings) {
    mappings.push_back(entry.second);
  }
  return mappings;
}

std::map<report::StackId, std::uint64_t> MappingsNeverUnmapped() {
  const Guard guard(locks::mappings);
  std::map<report::StackId, std::uint64_t> counts = Mappings().lost;
  for (const auto& [key, mapping] : Mappings().mappings) {
    if (!mapping.is_forgiven) ++counts[mapping.made];
  }
  return counts;
}

void ForgiveMappings() {
  const Guard guard(locks::mappings);
  Mappings().lost.clear();
  for (auto& entry : Mappings().mappings) entry.second.is_forgiven = true;
}

}  // namespace clguard::objects
