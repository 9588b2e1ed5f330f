// The place and type of each slot in a dispatch table, whether or not the
// OpenCL headers are new enough to have a member for it.

#ifndef CLGUARD_LAYER_API_SLOTS_H_
#define CLGUARD_LAYER_API_SLOTS_H_

#include <CL/cl_icd.h>

#include <cstddef>

namespace clguard::api {

// `P` is void* for a slot of another OS.
template <std::size_t kAt, class P>
struct Slot {
  using Pointer = P;
  static constexpr std::size_t kIndex = kAt;

  // The table must reach that far, as an objects::Dispatch does.
  static P& In(cl_icd_dispatch& table) {
    return reinterpret_cast<P*>(&table)[kIndex];
  }
  static P In(const cl_icd_dispatch& table) {
    return reinterpret_cast<const P*>(&table)[kIndex];
  }
};

namespace slots {

// Only the members' types are used.
struct Types : cl_icd_dispatch {
  cl_int(CL_API_CALL* clGetKernelSuggestedLocalWorkSize)(cl_command_queue,
                                                         cl_kernel, cl_uint,
                                                         const size_t*,
                                                         const size_t*,
                                                         size_t*);
};

enum Index : std::size_t {
#define CLGUARD_SLOT(name, ...) k_##name,
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  kCount
};
static_assert(k_clSetContextDestructorCallback * sizeof(void*) ==
              offsetof(cl_icd_dispatch, clSetContextDestructorCallback));

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CLGUARD_SLOT(name, ...) \
  using name = Slot<k_##name, decltype(Types::name)>;
// NOLINTEND(bugprone-macro-parentheses)
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT

}  // namespace slots

inline constexpr cl_uint kSlotCount = slots::kCount;

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_SLOTS_H_
