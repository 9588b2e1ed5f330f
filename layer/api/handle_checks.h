// Turns the judgement of a handle into an error code and a finding.

#ifndef CLGUARD_LAYER_API_HANDLE_CHECKS_H_
#define CLGUARD_LAYER_API_HANDLE_CHECKS_H_

#include <string_view>

#include "layer/objects/handle_status.h"
#include "layer/report/finding.h"

namespace clguard::api {

// Reports a finding about the object, blaming the current call.
[[gnu::cold]] void Blame(report::FindingKind kind, const char* call,
                         const objects::Record& object, objects::Kind expected,
                         std::string_view what, std::string_view action);

// Reports the use of a handle that is not live. Returns CL_SUCCESS if the call
// may go on, else the kind's error.
[[gnu::cold]] cl_int JudgeUse(const char* call, objects::Judgement judgement,
                              objects::Kind kind);

// For a handle that the layer does not know. In strict mode it is refused
// unless it points at what could be a driver's object.
[[gnu::cold]] bool IsRefusedStranger(const void* handle, objects::Kind kind);
[[gnu::cold]] cl_int CheckStranger(const char* call, const void* handle,
                                   objects::Kind kind);

// In a forked child: whether the object is the parent's, on a driver that has
// threads.
[[gnu::cold]] bool NeedsLostThreads(const void* handle);

[[gnu::cold]] cl_int CheckSlowly(const char* call, const void* handle,
                                 objects::Kind kind);

[[gnu::always_inline]] inline cl_int CheckHandle(const char* call,
                                                 const void* handle,
                                                 objects::Kind kind) {
  if (objects::IsLive(objects::Peek(handle), kind)) [[likely]] {
    return CL_SUCCESS;
  }
  return CheckSlowly(call, handle, kind);
}

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_HANDLE_CHECKS_H_
