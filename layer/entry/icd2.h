// Version 2.0 of cl_khr_icd. The table that such a driver's objects point to
// has a tag in its first slot. A loader that knows the tag does not call
// through that table. It fills one of its own by asking the driver, which keeps
// a pointer to the loader's data in each object's second word.

#ifndef CLGUARD_LAYER_ENTRY_ICD2_H_
#define CLGUARD_LAYER_ENTRY_ICD2_H_

#include <CL/cl_icd.h>

#include <cstdint>

namespace clguard::entry {

inline void** DriversTableOf(const void* object) {
  return *static_cast<void** const*>(object);
}

// Null unless such a loader has met such a driver.
inline void** LoadersDataOf(const void* object) {
  constexpr auto kTag = static_cast<std::uintptr_t>(0x4F50454E434C3331);
  void** const table = DriversTableOf(object);
  return table != nullptr && reinterpret_cast<std::uintptr_t>(*table) == kTag
             ? static_cast<void** const*>(object)[1]
             : nullptr;
}

// Whether the loader's data for a platform starts with its table. That is so in
// the Khronos loader and in ocl-icd, but the extension does not promise it.
bool LoadersDataIsTable(cl_platform_id id);

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_ICD2_H_
