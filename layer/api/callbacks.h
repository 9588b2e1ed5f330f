// Stands between a driver and the program's callbacks, so that they can be
// waited for, and so that none runs into a program or a library that is gone.

#ifndef CLGUARD_LAYER_API_CALLBACKS_H_
#define CLGUARD_LAYER_API_CALLBACKS_H_

#include <tuple>

#include "absl/functional/function_ref.h"
#include "layer/api/plugins.h"
#include "layer/timeline/callbacks.h"

namespace clguard::api {

using Trigger = timeline::PendingCallback::Trigger;

struct Callback : timeline::PendingCallback {
  Callback(const char* registered_by, void* code, void* user_data)
      : call(registered_by), plugin(PluginAt(code)) {
    function = code;
    data = user_data;
  }

  const char* call;
  std::shared_ptr<Plugin> plugin;
  objects::HostRegion array;  // Of the memory object whose end it reports.
  bool repeats = false;
};

// Returns 0 if the callback is to go to the driver as it is. `status` is the
// one that an event's callback is for.
timeline::CallbackId AddCallback(const char* call, Trigger trigger,
                                 objects::Record* subject, void* function,
                                 void* data, cl_int status = CL_COMPLETE);

// Calls `invoke` with the callback if it is still there and may run.
// `status` is its event's, if it has one.
void RunCallback(void* id, cl_int status,
                 absl::FunctionRef<void(const Callback&)> invoke);

// Every callback's last parameter is the program's data.
template <class... A>
void CL_CALLBACK Trampoline(A... args) {
  void*& data = std::get<sizeof...(A) - 1>(std::tie(args...));
  cl_int status = CL_QUEUED;
  if constexpr (std::is_same_v<void(A...), void(cl_event, cl_int, void*)>) {
    status = std::get<1>(std::tie(args...));
  }
  RunCallback(data, status, [&](const Callback& callback) {
    data = callback.data;
    reinterpret_cast<void(CL_CALLBACK*)(A...)>(callback.function)(args...);
  });
}

// Replaces a callback and its data with the layer's.
template <class... A>
timeline::CallbackId Wrap(const char* call, Trigger trigger,
                          objects::Record* subject,
                          void(CL_CALLBACK*& function)(A...), void*& data,
                          cl_int status = CL_COMPLETE) {
  const timeline::CallbackId id = AddCallback(
      call, trigger, subject, reinterpret_cast<void*>(function), data, status);
  if (id != 0) {
    function = Trampoline<A...>;
    data = reinterpret_cast<void*>(id);
  }
  return id;
}

// The call that took the callback returned `status`. If it was an enqueue,
// `queue` got the command.
void AfterRegistering(timeline::CallbackId id, cl_int status,
                      cl_command_queue queue = nullptr);

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_CALLBACKS_H_
