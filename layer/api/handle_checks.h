// Judges a handle that the program passes in, and turns that into an error code
// and a finding.

#ifndef CLGUARD_LAYER_API_HANDLE_CHECKS_H_
#define CLGUARD_LAYER_API_HANDLE_CHECKS_H_

#include <string_view>

#include "layer/objects/lookup.h"
#include "layer/report/finding.h"

namespace clguard::api {

enum class HandleStatus : std::uint8_t {
  kLive,
  kUnknown,   // Not the layer's business.
  kKept,      // Count zero, but a child, a command or a callback may keep it.
  kBorrowed,  // Count zero after a query with no retain, and still there.
  kDead,
  kWrongKind,
};

struct Judgement {
  HandleStatus status;
  objects::Record* record;  // Null if unknown.
};

// Changes nothing, and asks the driver nothing.
Judgement Judge(const void* key, objects::Kind kind);

// Reports a finding about the object, blaming the current call.
[[gnu::cold]] void Blame(report::FindingKind kind, const char* call,
                         const objects::Record& object, objects::Kind expected,
                         std::string_view what, std::string_view action);

// Reports the use of a handle that is not live. Returns CL_SUCCESS if the call
// may go on, else the kind's error.
[[gnu::cold]] cl_int JudgeUse(const char* call, Judgement judgement,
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
