// The dispatch table that writes the journal. A process that has no use for one
// does not go through it.

#ifndef CLGUARD_LAYER_API_JOURNAL_TABLE_H_
#define CLGUARD_LAYER_API_JOURNAL_TABLE_H_

#include <CL/cl_icd.h>

namespace clguard::journal {

// It leads to `next`, and has a null slot wherever that does.
const cl_icd_dispatch* TableBefore(const cl_icd_dispatch& next);

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_API_JOURNAL_TABLE_H_
