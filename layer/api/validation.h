// Takes a call through validation, which stands in front of Intercept. With
// validation off, the table does not lead here at all.

#ifndef CLGUARD_LAYER_API_VALIDATION_H_
#define CLGUARD_LAYER_API_VALIDATION_H_

#include <string_view>
#include <tuple>

#include "layer/api/call.h"
#include "layer/checks/causes.h"
#include "layer/checks/commands.h"
#include "layer/checks/kernels.h"
#include "layer/checks/memory.h"
#include "layer/checks/missing_flush.h"
#include "layer/checks/schedule.h"
#include "layer/checks/waits.h"

namespace clguard::api {

// Once `table` is whole, and before any call. Turns the chosen checks on.
void StartValidation(const objects::Dispatch& table);

template <Name kName>
inline constexpr auto kCheckerOf =
    std::string_view(kName.text).starts_with("clEnqueue")
        ? checks::EnqueueUnknown
        : checks::Observe;
#define CLGUARD_CHECKER(name, checker) \
  template <>                          \
  inline constexpr auto kCheckerOf<#name> = checks::checker;
#include "layer/api/checkers.def"
#undef CLGUARD_CHECKER

// Tells the call what the argument at a position shows.
template <int kIndex, class... A>
void NoteArgument(checks::Call& call, A&... args) {
  using T = TypeAt<kIndex, A...>;
  using Pointee = std::remove_pointer_t<T>;
  using Item = std::remove_const_t<Pointee>;
  const T argument = At<kIndex>(args...);
  if constexpr (objects::Handle<T>) {
    call.Names(objects::kKindOf<T>, argument);
  } else if constexpr (std::is_same_v<T, cl_event*>) {
    call.event = argument;
  } else if constexpr (objects::Handle<Item> && std::is_const_v<Pointee>) {
    const auto list = ArrayAt<kIndex>(args...);
    for (const Item item : list) call.Names(objects::kKindOf<Item>, item);
    if constexpr (std::is_same_v<Item, cl_event>) call.waits = list;
    if (const cl_uint length = At<kIndex - 1>(args...);
        (length == 0) != (argument == nullptr)) {
      call.malformed_list = {objects::kKindOf<Item>, length};
    }
  }
}

// Gives the checker as many arguments as it takes.
template <class... P, class... A>
void RunChecker(void (*checker)(checks::Call&, P...), checks::Call& call,
                A&... args) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    checker(call, At<kIndex>(args...)...);
  }
  (std::make_integer_sequence<int, sizeof...(P)>());
}

// A query ends with the size of its answer's room, that room, and a size.
template <class R, class... A>
void ExplainQuery(checks::Call& call, Call<R, A...> inner, A... args) {
  if constexpr (sizeof...(A) > 4 && std::is_same_v<R, cl_int>) {
    if constexpr (std::is_same_v<
                      decltype(std::tie(At<-3>(args...), At<-2>(args...),
                                        At<-1>(args...))),
                      std::tuple<std::size_t&, void*&, std::size_t*&>>) {
      if (!call.ended()) call.Go();
      if (call.status() != CL_INVALID_VALUE) return;
      std::size_t needed = 0;
      const std::size_t room = std::exchange(At<-3>(args...), 0);
      At<-2>(args...) = nullptr;
      At<-1>(args...) = &needed;
      if (inner(args...) == CL_SUCCESS)
        call.cause = checks::WhyNoAnswer(needed, room);
    }
  }
}

// Runs `check(call)`, makes the call if that has not, and reports. Returns
// the call's status.
cl_int RunValidated(const char* name, absl::FunctionRef<cl_int()> go,
                    void* const& result,
                    absl::FunctionRef<void(checks::Call&)> check);

// Shared by all calls of one signature and one type of checker.
template <class Checker, class R, class... A>
[[gnu::noinline]] R Validate(Checker checker, Call<R, A...> inner, A... args) {
  if constexpr (std::is_void_v<R>) {
    return inner(args...);
  } else {
    if (!checks::IsJudging()) return inner(args...);
    void* result = nullptr;
    bool has_gone = false;
    const auto go = [&] {
      cl_int status = CL_SUCCESS;
      [[maybe_unused]] const R returned = CallForStatus(status, inner, args...);
      if constexpr (std::is_pointer_v<R>) result = returned;
      has_gone = true;
      return status;
    };
    const cl_int status =
        RunValidated(inner.name, go, result, [&](checks::Call& call) {
          if constexpr (objects::Handle<R>) call.makes = objects::kKindOf<R>;
          [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
            (NoteArgument<kIndex>(call, args...), ...);
          }
          (std::make_integer_sequence<int, sizeof...(A)>());
          RunChecker(checker, call, args...);
          ExplainQuery(call, inner, args...);
        });
    if constexpr (std::is_pointer_v<R>) {
      if (has_gone) return static_cast<R>(result);
    }
    return Answer<R>(status, args...);
  }
}

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_VALIDATION_H_
