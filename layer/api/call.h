// The C boundary, written once. Intercept() takes any entry point through the
// gate, checks the handles that its signature shows, and hands it to a rule.

#ifndef CLGUARD_LAYER_API_CALL_H_
#define CLGUARD_LAYER_API_CALL_H_

#include <cstddef>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "layer/api/detaching.h"
#include "layer/api/handle_checks.h"
#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {

using shutdown::CallClass;

// One entry point: its name, and the function below the layer.
template <class R, class... A>
struct Call {
  R operator()(A... args) const {
    if (reached != nullptr) *reached = true;
    return function(args...);
  }

  const char* name;
  R(CL_API_CALL* function)(A...);
  bool* reached = nullptr;  // Whether the rule let the driver have the call.
};

// What the layer does for an entry point besides checking it. This one, which
// the others extend, does nothing more.
struct Plain {
  static constexpr CallClass kClass = CallClass::kOther;
  static constexpr bool kChecksHandles = true;

  static auto Run(auto call, auto... args) { return call(args...); }
};

template <std::size_t kIndex, class... A>
using TypeAt = std::tuple_element_t<kIndex, std::tuple<A...>>;

// The argument at a position, counting from the end if it is negative.
template <int kIndex, class... A>
constexpr auto& At(A&... args) {
  constexpr int kCount = static_cast<int>(sizeof...(A));
  constexpr auto kAt =
      static_cast<std::size_t>(kIndex < 0 ? kCount + kIndex : kIndex);
  // std::tie here would be a fifth of all that the compiler instantiates.
  const void* const places[] = {&args...};
  return *static_cast<TypeAt<kAt, A...>*>(const_cast<void*>(places[kAt]));
}

// The position of the first argument of type T, or -1.
template <class T, class... A>
inline constexpr int kPositionOf = [] {
  int position = 0;
  const bool found = ((std::is_same_v<T, A> || (++position, false)) || ...);
  return found ? position : -1;
}();

// The array at a position, whose length is the argument before it.
template <int kIndex, class... A>
auto ArrayAt(A&... args) {
  const auto* items = At<kIndex>(args...);
  return std::span(items, items != nullptr ? At<kIndex - 1>(args...) : 0);
}

template <class... A>
inline constexpr bool kEndsWithErrorPointer = false;
template <class First, class... Rest>
inline constexpr bool kEndsWithErrorPointer<First, Rest...> =
    std::is_same_v<TypeAt<sizeof...(Rest), First, Rest...>, cl_int*>;

// Ends a call with `status`, in whichever way its signature reports one.
template <class R, class... A>
R Answer(cl_int status, [[maybe_unused]] A... args) {
  if constexpr (std::is_same_v<R, cl_int>) {
    return status;
  } else {
    if constexpr (kEndsWithErrorPointer<A...>) {
      if (cl_int* error = At<-1>(args...)) *error = status;
    }
    return R();
  }
}

// Makes the call and stores its status, even if the program did not ask for it.
template <class R, class... A>
R CallForStatus(cl_int& status, Call<R, A...> call,
                std::type_identity_t<A>... args) {
  if constexpr (std::is_same_v<R, cl_int>) {
    return status = call(args...);
  } else if constexpr (kEndsWithErrorPointer<A...>) {
    cl_int*& error = At<-1>(args...);
    status = CL_SUCCESS;
    if (error == nullptr) error = &status;
    const R result = call(args...);
    // Some drivers leave the status untouched on success.
    if (result == nullptr) status = *error;
    return result;
  } else {
    const R result = call(args...);
    status = result != nullptr ? CL_SUCCESS : CL_OUT_OF_RESOURCES;
    return result;
  }
}

// Checks the argument at a position if it is a handle or an array of them.
template <int kIndex, class... A>
cl_int CheckArgument(const char* call, A... args) {
  using T = TypeAt<kIndex, A...>;
  using Pointee = std::remove_pointer_t<T>;
  using Item = std::remove_const_t<Pointee>;
  if constexpr (objects::Handle<T>) {
    return CheckHandle(call, At<kIndex>(args...), objects::kKindOf<T>);
  } else if constexpr (objects::Handle<Item> && std::is_const_v<Pointee>) {
    // The events of a call that can itself give one are a wait list.
    constexpr bool kWaitList =
        std::is_same_v<Item, cl_event> && kPositionOf<cl_event*, A...> >= 0;
    for (const Item item : ArrayAt<kIndex>(args...)) {
      if (const cl_int error =
              CheckHandle(call, item, objects::kKindOf<Item>)) {
        return kWaitList ? CL_INVALID_EVENT_WAIT_LIST : error;
      }
    }
  } else if constexpr (std::is_same_v<T, const cl_image_desc*>) {
    const cl_image_desc* image = At<kIndex>(args...);
    if (image != nullptr &&
        CheckHandle(call, image->buffer, objects::Kind::kMem) != CL_SUCCESS) {
      return CL_INVALID_IMAGE_DESCRIPTOR;
    }
  }
  return CL_SUCCESS;
}

template <class... A, int... kIndex>
cl_int CheckArguments(std::integer_sequence<int, kIndex...>,
                      [[maybe_unused]] const char* call, A... args) {
  cl_int error = CL_SUCCESS;
  std::ignore =
      (((error = CheckArgument<kIndex>(call, args...)) != CL_SUCCESS) || ...);
  return error;
}

// The object that a call is about, or null: its first handle, alone or at the
// start of a list.
inline const void* FirstHandle() { return nullptr; }
template <class T, class... A>
const void* FirstHandle(T first, A... rest) {
  if constexpr (objects::Handle<T> || std::is_same_v<T, cl_platform_id>) {
    return first;
  } else if constexpr (std::is_same_v<T, cl_uint> && sizeof...(A) != 0) {
    if constexpr (objects::Handle<std::remove_const_t<
                      std::remove_pointer_t<TypeAt<0, A...>>>> &&
                  std::is_const_v<std::remove_pointer_t<TypeAt<0, A...>>>) {
      const auto list = At<0>(rest...);
      if (first != 0 && list != nullptr) return *list;
    }
  }
  return FirstHandle(rest...);
}

template <class Rule, class R, class... A>
R Intercept(Call<R, A...> call, A... args) {
#if defined(_WIN32)
  if (platform::IsDetaching()) [[unlikely]] {
    const DetachingCall late(call.name, Rule::kClass, FirstHandle(args...),
                             args...);
    if (const auto status = AnswerWhileDetaching(late)) {
      return Answer<R>(*status, args...);
    }
    if constexpr (std::is_same_v<R, cl_int>) {
      return NoteForwarded(late, call(args...));
    } else {
      NoteForwarded(late, CL_SUCCESS);
      return call(args...);
    }
  }
#endif
  shutdown::Visit visit;
  // This is all there is to observe mode: the rules keep their records and
  // report, their own calls go nowhere, and the driver gets what they refuse.
  bool reached = true;
  switch (visit.Admit(call.name, Rule::kClass)) {
    [[likely]] case shutdown::Verdict::kProceed : break;
    case shutdown::Verdict::kObserve:
      reached = false;
      call.reached = &reached;
      break;
    case shutdown::Verdict::kProceedIfOwn:
      if (!NeedsLostThreads(FirstHandle(args...))) break;
      return Answer<R>(
          Rule::kClass == CallClass::kOther ? CL_INVALID_OPERATION : CL_SUCCESS,
          args...);
    case shutdown::Verdict::kForward:
      return call(args...);
    case shutdown::Verdict::kSucceed:
      return Answer<R>(CL_SUCCESS, args...);
    case shutdown::Verdict::kFail:
      return Answer<R>(CL_INVALID_OPERATION, args...);
  }
  if constexpr (Rule::kChecksHandles) {
    const cl_int error = CheckArguments(
        std::make_integer_sequence<int, sizeof...(A)>(), call.name, args...);
    if (error != CL_SUCCESS && reached) [[unlikely]] {
      return Answer<R>(error, args...);
    }
  }
  if constexpr (std::is_void_v<R>) {
    Rule::Run(call, args...);
    if (!reached) call(args...);
  } else {
    const R result = Rule::Run(call, args...);
    return reached ? result : call(args...);
  }
}

// A name as a template argument.
template <std::size_t kSize>
struct Name {
  constexpr Name(const char (&name)[kSize]) {  // NOLINT(*-explicit-constructor)
    for (std::size_t i = 0; i < kSize; ++i) text[i] = name[i];
  }
  char text[kSize]{};
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_CALL_H_
