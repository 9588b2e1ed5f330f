// The layer's half of the stand-in: finds the real library, and starts the
// layer on its functions as a loader would.

#ifndef CLGUARD_LAYER_ENTRY_BEHIND_H_
#define CLGUARD_LAYER_ENTRY_BEHIND_H_

#include <CL/cl_icd.h>

#include <atomic>

namespace clguard::entry {

// An OpenBehindFunction.
const cl_icd_dispatch* OpenBehind(std::atomic<const cl_icd_dispatch*>& calls);

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_BEHIND_H_
