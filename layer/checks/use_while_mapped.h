// `use-while-mapped`: a command runs on memory that is mapped for writing, or
// writes memory that is mapped for reading. Also an unmap with no map.

#ifndef CLGUARD_LAYER_CHECKS_USE_WHILE_MAPPED_H_
#define CLGUARD_LAYER_CHECKS_USE_WHILE_MAPPED_H_

#include <map>

#include "layer/checks/access.h"
#include "layer/timeline/range_index.h"

namespace clguard::checks {

struct Memory;

// It is in force from when its map is judged until its unmap is.
struct Mapping {
  std::weak_ptr<Memory> memory;
  const void* handle;
  Footprint access;  // What the host may do.
  Author author;
  const void* pointer = nullptr;
  bool is_over = false;
};

// Of one memory.
struct Mappings {
  // Those whose unmap has not been enqueued.
  std::multimap<const void*, std::shared_ptr<Mapping>> by_pointer;
  timeline::RangeIndex<Mapping> in_force;
};

// The mapping that an unmap of this pointer would end, if any.
std::shared_ptr<Mapping> FindMapping(const View& view, const void* pointer)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

Fault NotMapped(const Author& unmap, const View& view, const void* pointer)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

// As the driver accepts the command.
void NoteMappings(const Command& command)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);
// As it may start, or is cancelled.
void ApplyMappings(const Command& command, bool cancelled)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

void CheckMappings(const Command& command, Faults& faults)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_USE_WHILE_MAPPED_H_
