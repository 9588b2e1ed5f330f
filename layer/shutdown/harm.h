// With no layer, abandoned work dies with the process. A wait gives it time to
// run, so the layer answers for what it touches: either the memory and the code
// are known to be there, or it does not wait.

#ifndef CLGUARD_LAYER_SHUTDOWN_HARM_H_
#define CLGUARD_LAYER_SHUTDOWN_HARM_H_

#include <optional>

namespace clguard::shutdown {

// Both are for the exiting thread, and ask no driver anything: on some, a
// question starts the work.

// Marks the callbacks whose data or code has gone with the program.
void DropDeadCallbacks();

struct Harm {
  const char* what;
  bool is_certain;  // Otherwise the program may know that the work is done.
};
// What a wait could do.
std::optional<Harm> FindHarm();

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_HARM_H_
