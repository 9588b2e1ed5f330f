// A libOpenCL.so.1, or OpenCL.dll, that passes each call through the layer to
// the real library. It is the way in where that is a driver and no loader.

// The functions are declared here, from the table's types, to be exported.
#pragma GCC visibility push(default)
#include <CL/cl_icd.h>
#pragma GCC visibility pop

#include <array>
#include <atomic>
#include <tuple>
#include <type_traits>

#include "layer/api/slots.h"
#include "layer/entry/private_queries.h"

#if defined(_WIN32)
#define CLGUARD_EXPORT  // By the .def file.
#else
#define CLGUARD_EXPORT __attribute__((visibility("default")))
#endif

extern "C" {
CLGUARD_EXPORT clguard::entry::GetLayerInfo clGetLayerInfo;  // The layer's.
CLGUARD_EXPORT void clguard_stand_in() {}
}

namespace clguard::entry {
namespace {

constinit std::atomic<const cl_icd_dispatch*> calls = nullptr;

[[gnu::noinline]] const cl_icd_dispatch* Open() {
  static constexpr std::array<void*, api::kSlotCount> kNothing{};
  // A layer of another version has no answer.
  const auto open = Ask<OpenBehindFunction>(clGetLayerInfo, kQueryOpenBehind);
  return open != nullptr
             ? open(calls)
             : reinterpret_cast<const cl_icd_dispatch*>(kNothing.data());
}

// For a function that the real library lacks.
template <class R, class... A>
R Missing([[maybe_unused]] A... args) {
  if constexpr (std::is_same_v<R, cl_int>) {
    return CL_INVALID_OPERATION;
  } else {
    const auto last = std::get<sizeof...(A) - 1>(std::tuple(args...));
    if constexpr (std::is_same_v<decltype(last), cl_int* const>) {
      if (last != nullptr) *last = CL_INVALID_OPERATION;
    }
    return R();
  }
}

template <class Slot, class R, class... A>
R Forward(A... args) {
  const cl_icd_dispatch* table = calls.load(std::memory_order_acquire);
  if (table == nullptr) table = Open();
  if constexpr (std::is_same_v<typename Slot::Pointer, void*>) {
    return Missing<R>(args...);
  } else {
    const auto function = Slot::In(*table);
    return function != nullptr ? function(args...) : Missing<R>(args...);
  }
}

// A slot of another OS has no type, and is not exported.
template <class Pointer>
using Signature =
    std::conditional_t<std::is_same_v<Pointer, void*>, cl_int CL_API_CALL(),
                       std::remove_pointer_t<Pointer>>;

}  // namespace
}  // namespace clguard::entry

// A template gives each function its parameters, and defines it as a friend.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CLGUARD_SLOT(name, ...)                                                \
  extern "C" {                                                                 \
  CLGUARD_EXPORT clguard::entry::Signature<clguard::api::slots::name::Pointer> \
      name;                                                                    \
  }                                                                            \
  template <class>                                                             \
  struct Define_##name;                                                        \
  template <class R, class... A>                                               \
  struct Define_##name<R CL_API_CALL(A...)> {                                  \
    [[gnu::used]] friend R CL_API_CALL name(A... args) {                       \
      return clguard::entry::Forward<clguard::api::slots::name, R>(args...);   \
    }                                                                          \
  };                                                                           \
  template struct Define_##name<decltype(name)>;                               \
  [[gnu::used]] static const auto kKeep_##name = &name;
// NOLINTEND(bugprone-macro-parentheses)
#include "layer/api/entry_points.def"
