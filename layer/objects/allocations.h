// SVM and USM allocations. Each has a record, with a count of one until it is
// freed and a hold for each command that uses it. This index finds them by a
// pointer into their middle.

#ifndef CLGUARD_LAYER_OBJECTS_ALLOCATIONS_H_
#define CLGUARD_LAYER_OBJECTS_ALLOCATIONS_H_

#include <cstddef>

#include "layer/objects/record.h"

namespace clguard::objects {

void AddAllocation(Type type, std::uint16_t flags, Record& context,
                   const void* pointer, std::size_t size);

// Whether the program has ever made one. Most never do.
bool AnyAllocation();

Record* AllocationAt(const void* pointer);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_ALLOCATIONS_H_
