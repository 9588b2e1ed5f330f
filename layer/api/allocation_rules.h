// Allocating and freeing SVM and USM.

#ifndef CLGUARD_LAYER_API_ALLOCATION_RULES_H_
#define CLGUARD_LAYER_API_ALLOCATION_RULES_H_

#include <optional>

#include "layer/api/create_rules.h"
#include "layer/objects/allocations.h"

namespace clguard::api {

template <Type kType, int kSizeAt, std::uint16_t kFlags = 0>
struct Allocate : Plain {
  static void* Run(auto call, auto... args) {
    return With(kFlags, call, args...);
  }

  static void* With(std::uint16_t flags, auto call, auto... args) {
    void* const pointer = CallWithRoom(call, args...);
    objects::Record* const context = objects::Known(At<0>(args...));
    if (pointer != nullptr && context != nullptr) {
      objects::AddAllocation(kType, flags, *context, pointer,
                             At<kSizeAt>(args...));
    }
    return pointer;
  }
};

template <std::uint16_t kFlags = 0>
struct AllocateSvm : Plain {
  static void* Run(auto call, cl_context context, cl_svm_mem_flags flags,
                   auto... args) {
    return Allocate<Type::kSvm, 2>::With(
        (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0
            ? kFlags | objects::kSharedWithHost
            : kFlags,
        call, context, flags, args...);
  }
};

enum class Waits : bool { kNo, kYes };

cl_int FreeAllocation(const char* call, cl_context context, void* pointer,
                      Waits waits, absl::FunctionRef<cl_int()> forward);

// The context comes first and the pointer last.
template <Waits kWaits = Waits::kNo>
struct Free {
  static constexpr CallClass kClass = CallClass::kCount;
  static constexpr bool kChecksHandles = false;

  template <class R, class... A>
  static R Run(Call<R, A...> call, A... args) {
    return Answer<R>(
        FreeAllocation(call.name, At<0>(args...), At<-1>(args...), kWaits, [&] {
          if constexpr (std::is_void_v<R>) {
            call(args...);
            return CL_SUCCESS;
          } else {
            return call(args...);
          }
        }));
  }
};

using FreeCallback = void(CL_CALLBACK*)(cl_command_queue, cl_uint, void**,
                                        void*);
using EnqueueFreeCall =
    Call<cl_int, cl_command_queue, cl_uint, void**, FreeCallback, void*,
         cl_uint, const cl_event*, cl_event*>;

struct EnqueueFree : Plain {
  static cl_int Run(EnqueueFreeCall call, cl_command_queue queue, cl_uint count,
                    void** pointers, FreeCallback callback, void* data,
                    cl_uint wait_count, const cl_event* wait_list,
                    cl_event* event);
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_ALLOCATION_RULES_H_
