// The few last releases that the layer puts off although the specification
// would let the object go. Each is a Hold in a short list.

#ifndef CLGUARD_LAYER_OBJECTS_PUT_OFF_H_
#define CLGUARD_LAYER_OBJECTS_PUT_OFF_H_

#include <atomic>

#include "absl/functional/function_ref.h"
#include "layer/objects/lifetime.h"

namespace clguard::objects {

// At the program's last release. Takes a hold of its own if a rule applies.
void ConsiderPuttingOff(Record& record);
bool MayPutOff(const Record& record);

// The end of a memory object has become visible, so no view may delay it.
void EndPutOffViews(const Record& mem);

// Lets go of those that `wanted` picks, under a lock. Returns whether any went.
bool EndPutOffs(absl::FunctionRef<bool(const Record&)> wanted);

// In a forked child, where a release could wait for threads that are not there.
void ForgetPutOffs();

// Relaxed: a thread must see only what happened before its own call.
inline constinit Relaxed<bool> any_put_off;

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_PUT_OFF_H_
