// Mapped regions that have not been unmapped. A mapping does not keep its
// memory object: some drivers free a mapped one.

#ifndef CLGUARD_LAYER_OBJECTS_MAPPINGS_H_
#define CLGUARD_LAYER_OBJECTS_MAPPINGS_H_

#include <vector>

#include "layer/objects/record.h"

namespace clguard::objects {

struct Mapping {
  WeakRef mem;
  void* pointer;
  WeakRef queue;
  cl_device_id device;
  report::StackId made;
};

// Two maps may give the same pointer, and each needs its own unmap.
void AddMapping(Record& mem, void* pointer, Record& queue, cl_device_id device);
void RemoveMapping(const Record& mem, void* pointer);

// Throws std::bad_alloc.
std::vector<const void*> MappedPointers(const Record& mem);
bool IsMapped(const Record& mem);

// Those whose memory object still exists.
std::vector<Mapping> OpenMappings();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_MAPPINGS_H_
