// Windows only: the calls that DLLs' destructors make once the OS has killed
// every other thread, the drivers' included.
//
// What the drain has settled is answered from the records, with no lock and no
// driver. The rest goes to the driver as it would with no layer, unless that is
// known to hang or to crash.

#ifndef CLGUARD_LAYER_API_DETACHING_H_
#define CLGUARD_LAYER_API_DETACHING_H_

#include <CL/cl.h>

#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {

struct Callback;

// With no types, so that one function serves every entry point.
struct DetachingCall {
  template <class... A>
  DetachingCall(const char* call, shutdown::CallClass of_class,
                const void* first_handle, A... args)
      : name(call),
        call_class(of_class),
        object(first_handle),
        words{Word(args)...},
        count(sizeof...(A)) {}

  template <class T>
  static std::uintptr_t Word(T argument) {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<std::uintptr_t>(argument);
    } else {
      return static_cast<std::uintptr_t>(argument);
    }
  }

  const char* name;
  shutdown::CallClass call_class;
  const void* object;
  std::array<std::uintptr_t, 16> words;
  std::size_t count;
};

// The call's status, or nothing if the driver is to get it.
std::optional<cl_int> AnswerWhileDetaching(const DetachingCall& call);

// The driver has had it. Returns `status`.
cl_int NoteForwarded(const DetachingCall& call, cl_int status);

// What RunCallback does by then.
void RunCallbackWhileDetaching(void* id,
                               absl::FunctionRef<void(const Callback&)> invoke);

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_DETACHING_H_
