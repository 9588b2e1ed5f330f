// Mapped regions that have not been unmapped. A mapping does not keep its
// memory object: some drivers free a mapped one.

#ifndef CLGUARD_LAYER_OBJECTS_MAPPINGS_H_
#define CLGUARD_LAYER_OBJECTS_MAPPINGS_H_

#include <cstdint>
#include <map>
#include <vector>

#include "layer/objects/record.h"

namespace clguard::objects {

struct Mapping {
  WeakRef mem;
  void* pointer;
  WeakRef queue;
  cl_device_id device;
  report::StackId made;
  bool is_forgiven = false;
};

// Two maps may give the same pointer, and each needs its own unmap.
void AddMapping(Record& mem, void* pointer, Record& queue, cl_device_id device);
void RemoveMapping(const Record& mem, void* pointer);

// Throws std::bad_alloc.
std::vector<const void*> MappedPointers(const Record& mem);
bool IsMapped(const Record& mem);

// Those whose memory object still exists.
std::vector<Mapping> OpenMappings();

// How many each stack has made and not unmapped, whether or not their memory
// objects are left. Both throw std::bad_alloc.
std::map<report::StackId, std::uint64_t> MappingsNeverUnmapped();
// Leaves those so far out of that count.
void ForgiveMappings();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_MAPPINGS_H_
