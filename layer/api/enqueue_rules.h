// Calls that put a command in a queue.

#ifndef CLGUARD_LAYER_API_ENQUEUE_RULES_H_
#define CLGUARD_LAYER_API_ENQUEUE_RULES_H_

#include "layer/api/call.h"
#include "layer/api/command_aspects.h"
#include "layer/api/count_rules.h"
#include "layer/api/kernel_rules.h"
#include "layer/objects/mappings.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/shutdown/late_calls.h"
#include "layer/timeline/command.h"

namespace clguard::api {

inline constexpr int kNowhere = -1;

// Tells the command about the argument at a position, if it is memory.
template <int kIndex, class... A>
void NoteMemory(timeline::Command& command, A... args) {
  using T = TypeAt<kIndex, A...>;
  if constexpr (std::is_same_v<T, cl_mem>) {
    command.Uses(objects::Known(At<kIndex>(args...)));
  } else if constexpr (std::is_same_v<T, const cl_mem*>) {
    for (cl_mem mem : ArrayAt<kIndex>(args...)) {
      command.Uses(objects::Known(mem));
    }
  }
}

// A command on a released queue needs the queue's release done again.
class Reopened {
 public:
  explicit Reopened(objects::Record* queue) {
    if (queue != nullptr && queue->Load().count == 0 && Revive(*queue))
        [[unlikely]] {
      queue_ = queue;
    }
  }
  ~Reopened() {
    if (queue_ != nullptr) ReleaseAndSettle(*queue_, objects::Kind::kQueue);
  }
  Reopened(const Reopened&) = delete;
  Reopened& operator=(const Reopened&) = delete;

 private:
  objects::Record* queue_ = nullptr;
};

// For findings at exit, and for validation.
[[gnu::cold]] void NoteSite(timeline::Point command, const char* call,
                            cl_kernel kernel);

// Runs any enqueue. The signature shows the wait list, the event and the memory
// objects; `prepare(command)` adds the rest and may return an error.
template <class R, class... A>
R Submit(Call<R, A...> call, objects::Record* queue, bool blocking,
         auto prepare, cl_int& status, A... args) {
  constexpr int kWaitListAt = kPositionOf<const cl_event*, A...>;
  constexpr int kEventAt = kPositionOf<cl_event*, A...>;
  cl_event* event = nullptr;
  if constexpr (kEventAt >= 0) event = At<kEventAt>(args...);

  // A command buffer keeps its queues by itself.
  const Reopened reopened(
      kPositionOf<objects::CommandBuffer, A...> < 0 ? queue : nullptr);
  timeline::Command command(queue, event, blocking);
  if constexpr (kWaitListAt >= 0) {
    const auto wait_list = ArrayAt<kWaitListAt>(args...);
    if (!wait_list.empty()) command.Follows(wait_list);
  }
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (NoteMemory<kIndex>(command, args...), ...);
  }
  (std::make_integer_sequence<int, sizeof...(A)>());
  status = prepare(command);
  if (status != CL_SUCCESS) return Answer<R>(status, args...);
  event = command.Begin();
  if constexpr (kEventAt >= 0) At<kEventAt>(args...) = event;

  std::optional<shutdown::Waiting> wait;
  if (blocking) wait.emplace(call.name, command.Blocker());
  // Many drivers allocate a buffer's memory at its first use. Other errors may
  // belong to an earlier command, and a second try would hide them.
  const auto is_shortage = [](cl_int error) {
    return error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
  };
  const R result = CallWithRoom(is_shortage, status, call, args...);
  if (status == CL_SUCCESS) {
    const timeline::Point point = command.Commit(call.name);
    if (objects::options.stack_when_released()) [[unlikely]] {
      constexpr int kKernelAt = kPositionOf<cl_kernel, A...>;
      cl_kernel kernel = nullptr;
      if constexpr (kKernelAt >= 0) kernel = At<kKernelAt>(args...);
      NoteSite(point, call.name, kernel);
    }
  } else if (blocking) {
    timeline::AllMayHaveEnded();
  }
  if (!blocking) return result;
  shutdown::AfterWait();
  const cl_int driver_status = std::exchange(status, wait->End(status));
  return status == driver_status ? result : Answer<R>(status, args...);
}

template <bool kIsBarrier>
struct Order : Plain {
  static cl_int Run(auto call, auto... args) {
    const auto prepare = [](timeline::Command& command) -> cl_int {
      command.Orders(kIsBarrier);
      return CL_SUCCESS;
    };
    cl_int status = CL_SUCCESS;
    return Submit(call, objects::Known(At<0>(args...)), false, prepare, status,
                  args...);
  }
};
using Marker = Order<false>;
using Barrier = Order<true>;

// For CLGUARD_HOST_MEMORY=block. The call itself is left non-blocking, so that
// its status stays the same.
void FinishTransfer(cl_command_queue queue);

// `kBlockingAt` is the position of the blocking flag. command_aspects.h has the
// rest.
template <int kBlockingAt = kNowhere, class... Aspects>
struct Enqueue : Plain {
  template <class R, class... A>
  static R Run(Call<R, A...> call, A... args) {
    cl_int status = CL_SUCCESS;
    bool blocking = false;
    if constexpr (kBlockingAt != kNowhere) {
      blocking = At<kBlockingAt>(args...) != CL_FALSE;
    }
    if ((std::is_same_v<Aspects, HasResults> || ...) && !blocking) {
      // The target may be a static that the program made just now.
      platform::RearmExitWatch(platform::Rearm::kIfCheap);
    }
    const auto prepare = [&]([[maybe_unused]] timeline::Command& command) {
      (Aspects::Note(command, args...), ...);
      return CL_SUCCESS;
    };
    const R result = Submit(call, objects::Known(At<0>(args...)), blocking,
                            prepare, status, args...);
    if (kBlockingAt != kNowhere && !blocking && status == CL_SUCCESS &&
        objects::options.host_memory() == HostMemory::kBlock) [[unlikely]] {
      FinishTransfer(At<0>(args...));
    }
    return result;
  }
};

template <class... Aspects>
using NonBlocking = Enqueue<kNowhere, Aspects...>;
template <class Shape>
using Read = Enqueue<2, HasResults, Into<Shape>>;
template <class Shape>
using Write = Enqueue<2, Uploads, From<Shape>>;
// Another API may take over from here.
using HandOver = NonBlocking<TellsOutside>;

// Commands on SVM or USM.
using Copy = Enqueue<1, HasResults, Into<Bytes<2, 4>>, From<Bytes<3, 4>>>;
template <int kSizeAt>
using Fill = NonBlocking<Into<Bytes<1, kSizeAt>>>;
// Where SVM needs no mapping, a driver may skip a map or an unmap that has no
// event. PoCL 6.0 does, and crashes if only the unmap has one.
using MapSvm = Enqueue<1, Names<3>, AddsNoEvent>;
using UnmapSvm = NonBlocking<Names<1>, AddsNoEvent>;

struct Map : Plain {
  static void* Run(auto call, cl_command_queue queue, cl_mem mem,
                   auto... args) {
    void* const pointer =
        Enqueue<2, WritesAnywhere>::Run(call, queue, mem, args...);
    objects::Record* const queue_record = objects::Known(queue);
    objects::Record* const mem_record = objects::Known(mem);
    const timeline::Queue* const lane = timeline::QueueOf(queue_record);
    if (pointer != nullptr && lane && mem_record) {
      objects::AddMapping(*mem_record, pointer, *queue_record, lane->device());
    }
    return pointer;
  }
};

struct Unmap : Plain {
  static cl_int Run(auto call, cl_command_queue queue, cl_mem mem,
                    void* pointer, auto... args) {
    const objects::Record* const record = objects::Known(mem);
    if (record != nullptr)
      EndMapping(*record, pointer, timeline::QueueOf(objects::Known(queue)));
    const cl_int status = Enqueue<>::Run(call, queue, mem, pointer, args...);
    if (status == CL_SUCCESS && record)
      objects::RemoveMapping(*record, pointer);
    return status;
  }
};

struct Launch : Plain {
  static constexpr bool kPicksRoute = true;

  // A plain launch needs no Command. The last arguments are the wait list and
  // the event.
  template <class Routes>
  static cl_int Route(cl_command_queue handle, cl_kernel kernel, auto... args) {
    const objects::Record* const record = objects::Peek(handle);
    objects::Record* const code = objects::Peek(kernel);
    if (At<-3>(args...) != 0 || At<-1>(args...) != nullptr ||
        !objects::IsLive(record, objects::Kind::kQueue) ||
        !objects::IsLive(code, objects::Kind::kKernel) || !IsPlain(*code) ||
        objects::any_put_off() || objects::options.stack_when_released()) {
      return Routes::Ordinary(handle, kernel, args...);
    }
    timeline::Queue* const queue = timeline::QueueOf(record);
    if (queue == nullptr || queue->HeldBack()) [[unlikely]] {
      return Routes::Ordinary(handle, kernel, args...);
    }
    const std::uint64_t seen = queue->submitted();
    const auto submit = [&] {
      const timeline::Point point = timeline::Submit(*queue, seen);
      queue->last_result.Set(point.number());
      timeline::NoteUse(*code, point);
      for (const Binding& binding : code->details<KernelDetails>()->arguments) {
        if (objects::Record* used = binding.record())
          timeline::NoteUse(*used, point);
      }
    };
    return Routes::Direct(submit, handle, kernel, args...);
  }

  static cl_int Run(auto call, cl_command_queue queue, cl_kernel kernel,
                    auto... args) {
    objects::Record* const record = objects::Known(kernel);
    const auto prepare = [&](timeline::Command& command) {
      return record ? PrepareLaunch(call.name, *record, command) : CL_SUCCESS;
    };
    const bool first = record != nullptr && !record->point.load();
    if (record && !shutdown::IsCalm())
      shutdown::CheckLateLaunch(call.name, *record);
    cl_int status = CL_SUCCESS;
    Submit(call, objects::Known(queue), false, prepare, status, queue, kernel,
           args...);
    if (status == CL_SUCCESS && first) shutdown::AfterFirstLaunch();
    return status;
  }
};

using NativeKernel = void(CL_CALLBACK*)(void*);

struct LaunchNative : Plain {
  static cl_int Run(
      Call<cl_int, cl_command_queue, NativeKernel, void*, std::size_t, cl_uint,
           const cl_mem*, const void**, cl_uint, const cl_event*, cl_event*>
          call,
      cl_command_queue queue, NativeKernel function, void* block,
      std::size_t size, cl_uint mem_count, const cl_mem* mems,
      const void** mem_places, cl_uint wait_count, const cl_event* wait_list,
      cl_event* event);
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_ENQUEUE_RULES_H_
