// Writes a call to the journal. What it does is read from its signature and
// from its rule in entry_points.def or extensions.def.

#ifndef CLGUARD_LAYER_API_JOURNAL_CALLS_H_
#define CLGUARD_LAYER_API_JOURNAL_CALLS_H_

#include <span>
#include <type_traits>

#include "layer/api/allocation_rules.h"
#include "layer/api/enqueue_rules.h"
#include "layer/api/extensions.h"
#include "layer/api/journal_objects.h"
#include "layer/api/wait_rules.h"
#include "layer/platform/stacks/return_slots.h"

namespace clguard::journal {

// The position of the flag that makes a rule's call wait.
template <int kAt, class... Aspects>
constexpr int BlockingFlagOf(const api::Enqueue<kAt, Aspects...>*) {
  return kAt;
}
constexpr int BlockingFlagOf(const api::Map*) { return 2; }
constexpr int BlockingFlagOf(const void*) { return api::kNowhere; }

template <api::Waits kWaits>
constexpr bool IsFree(const api::Free<kWaits>*) {
  return true;
}
constexpr bool IsFree(const void*) { return false; }

// The first argument of type T, or null.
template <class T, class... A>
T Argument([[maybe_unused]] A... args) {
  if constexpr (api::kPositionOf<T, A...> >= 0) {
    return api::At<api::kPositionOf<T, A...>>(args...);
  } else {
    return nullptr;
  }
}

template <class Rule, class R, class... A>
class Facts {
  template <class Other>
  static constexpr bool kIs = std::is_base_of_v<Other, Rule>;
  template <class T>
  static constexpr bool kHas = api::kPositionOf<T, A...> >= 0;
  static constexpr const Rule* kRule = nullptr;

  static constexpr bool kEnqueues =
      kHas<cl_event*> || kIs<api::Marker> || kIs<api::Barrier>;
  static constexpr int kBlockingAt = BlockingFlagOf(kRule);
  static constexpr bool kFrees = IsFree(kRule);
  static constexpr bool kReleases = kIs<api::Release> && kHas<cl_mem>;
  static constexpr bool kAllocates =
      std::is_same_v<R, void*> && kHas<cl_context>;

 public:
  void Before(Seat& seat, OpenCall& open, A... args) {
    [[maybe_unused]] Writer& out = seat.out;
    if constexpr (kHas<cl_command_queue> && (kEnqueues || kIs<api::Wait>)) {
      queue_ =
          Recall(out, seat.queues, Argument<cl_command_queue>(args...)).lane;
      if (queue_ != nullptr) open.call.lane = queue_->At(0).lane();
    }
    if constexpr (kIs<api::Launch>) {
      const Recent& kernel =
          Recall(out, seat.kernels, Argument<cl_kernel>(args...));
      kernel_ = kernel.record;
      open.call.kernel = kernel.kernel;
    } else if constexpr (kReleases || kFrees) {
      const void* const handle = api::At<-1>(args...);
      Record* const object =
          objects::Peek(kFrees ? objects::AllocationKey(handle) : handle);
      // Now, in case the driver does not survive it.
      if (object != nullptr && object->Load().count == 1) {
        NoteReleased(out, open.call.caller, *object);
      }
    } else if constexpr (kIs<api::SetUserEventStatus>) {
      // The driver may run the commands inside this call.
      if (api::At<1>(args...) <= CL_COMPLETE) NoteSet(out, api::At<0>(args...));
    }
    if (Waits(args...)) {
      NoteWait(out, open, queue_, kIs<api::Finish>, Events(args...));
    }
  }

  void AfterSuccess(Seat& seat, OpenCall& open,
                    [[maybe_unused]] const void* made, A... args) {
    [[maybe_unused]] Writer& out = seat.out;
    if constexpr (objects::Handle<R> || kAllocates) {
      open.call.object = reinterpret_cast<Address>(made);
      Record* const record =
          objects::Find(kAllocates ? objects::AllocationKey(made) : made);
      if constexpr (kIs<api::CreateKernel>) {
        NoteKernelName(out, record, api::At<1>(args...));
      } else {
        NoteMade(out, open.call, record);
      }
    }
    if constexpr (kIs<api::EnqueueFree>) {
      for (const void* pointer : api::ArrayAt<2>(args...)) {
        if (Record* freed = objects::Peek(objects::AllocationKey(pointer))) {
          NoteReleased(out, open.call.caller, *freed);
        }
      }
    }
    if constexpr (kEnqueues) {
      AfterEnqueue(seat, open, Events(args...), Argument<cl_event*>(args...));
    }
    if constexpr (kIs<api::SetUserEventStatus>) {
      NoteSet(out, api::At<0>(args...));
    } else if constexpr (kHas<cl_event> && kIs<api::Query>) {
      const cl_event event = api::At<0>(args...);
      NoteProgress(out, {&event, 1});
    }
    if (Waits(args...)) NoteProgress(out, Events(args...));
  }

 private:
  void AfterEnqueue(Seat& seat, OpenCall& open,
                    std::span<const cl_event> wait_list, const cl_event* own) {
    if (queue_ == nullptr) queue_ = QueueOfEvent(seat.out, own);
    if (queue_ == nullptr) return;
    if (kernel_ != nullptr && open.call.kernel == 0) {
      open.call.kernel = AskKernelName(seat, *kernel_);
    }
    Command& command = NoteCommand(seat.out, open, *queue_, kernel_);
    if (!wait_list.empty()) NoteWaitList(seat.out, command, own, wait_list);
  }

  static bool Waits([[maybe_unused]] A... args) {
    if constexpr (kBlockingAt != api::kNowhere) {
      return api::At<kBlockingAt>(args...) != CL_FALSE;
    } else {
      return kIs<api::Finish> || kIs<api::WaitForEvents>;
    }
  }

  static std::span<const cl_event> Events([[maybe_unused]] A... args) {
    if constexpr (kHas<const cl_event*>) {
      return api::ArrayAt<api::kPositionOf<const cl_event*, A...>>(args...);
    } else {
      return {};
    }
  }

  const timeline::Queue* queue_ = nullptr;
  const Record* kernel_ = nullptr;
};

// Makes the call through `next`. Its caller's caller is the one that is noted.
template <class Rule, class R, class... A>
[[gnu::always_inline]] inline R Journaled(const char* name, auto next,
                                          A... args) {
  Writer* out = writer.load(std::memory_order_acquire);
  // A child whose exit only releases things has nothing to tell.
  if (out == nullptr && Rule::kClass != api::CallClass::kCount) [[unlikely]] {
    out = StartInChild();
  }
  Seat* const seat = out && !platform::IsDetaching() ? SeatIn(*out) : nullptr;
  if (seat == nullptr) [[unlikely]] {
    return next(args...);
  }
  Entry entry(*seat, name, api::FirstHandle(args...),
              reinterpret_cast<Address>(CLGUARD_RETURN_ADDRESS()),
              CLGUARD_RETURN_SLOT());
  Facts<Rule, R, A...> facts;
  facts.Before(*seat, entry.open(), args...);
  const auto end = [&](cl_int status, const void* made) {
    if (status == CL_SUCCESS) {
      facts.AfterSuccess(*seat, entry.open(), made, args...);
    }
    entry.End(status);
  };
  if constexpr (std::is_void_v<R>) {
    next(args...);
    end(CL_SUCCESS, nullptr);
  } else if constexpr (std::is_same_v<R, cl_int>) {
    const cl_int status = next(args...);
    end(status, nullptr);
    return status;
  } else {
    // clSVMAlloc gives no reason, and a lookup that finds nothing is no fault.
    cl_int own =
        std::is_same_v<Rule, api::LookUp> ? CL_SUCCESS : CL_OUT_OF_RESOURCES;
    const cl_int* error = &own;
    if constexpr (api::kEndsWithErrorPointer<A...>) {
      cl_int*& given = api::At<-1>(args...);
      error = given = given != nullptr ? given : &own;
    }
    const R result = next(args...);
    end(result != nullptr ? CL_SUCCESS : *error, result);
    return result;
  }
}

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_API_JOURNAL_CALLS_H_
