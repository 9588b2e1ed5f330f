// `uninitialised-read`: bytes that nothing can have written are read back,
// mapped for reading, or given to a kernel that can only read them.

#ifndef CLGUARD_LAYER_CHECKS_UNINITIALISED_READ_H_
#define CLGUARD_LAYER_CHECKS_UNINITIALISED_READ_H_

#include "layer/checks/access.h"

namespace clguard::checks {

// As the driver accepts the command.
void NoteWrites(const Command& command)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

// As it may start. A copy is no fault, but passes the state of its bytes on.
void CheckReads(const Command& command, Faults& faults)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_UNINITIALISED_READ_H_
