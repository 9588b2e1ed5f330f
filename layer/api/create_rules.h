// Calls that give the program an object.

#ifndef CLGUARD_LAYER_API_CREATE_RULES_H_
#define CLGUARD_LAYER_API_CREATE_RULES_H_

#include <algorithm>
#include <span>

#include "layer/api/call.h"
#include "layer/api/callbacks.h"
#include "layer/api/context_errors.h"
#include "layer/objects/devices.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/quarantine.h"
#include "layer/shutdown/sequence.h"

namespace clguard::api {

using objects::Type;

constexpr bool IsShortage(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
         status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY ||
         status == CL_DEVICE_PARTITION_FAILED;
}

// The quarantine must not be what makes a call fail.
auto CallWithRoom(bool (*is_shortage)(cl_int), cl_int& status, auto call,
                  auto... args) {
  HeldErrors errors;
  const auto result = CallForStatus(status, call, args...);
  if (is_shortage(status)) [[unlikely]] {
    errors.Drop();
    if (objects::EvictAll()) return CallForStatus(status, call, args...);
  }
  errors.Deliver();
  return result;
}

template <class R, class... A>
R CallWithRoom(Call<R, A...> call, std::type_identity_t<A>... args) {
  cl_int status = CL_SUCCESS;
  return CallWithRoom(IsShortage, status, call, args...);
}

// The first argument is the parent.
template <Type kType, std::uint16_t kFlags = 0>
struct Create : Plain {
  static auto Run(auto call, auto parent, auto... args) {
    const auto handle = CallWithRoom(call, parent, args...);
    if (handle != nullptr) {
      objects::Register({kType, handle, objects::Known(parent), kFlags});
    }
    return handle;
  }
};

// It keeps a resource of another API, so its release cannot be delayed.
template <Type kType>
using Import = Create<kType, objects::kPrompt>;

struct NewMem {
  Type type;
  cl_mem handle;
  cl_context context = nullptr;
  cl_mem built_on = nullptr;
  std::size_t size = 0;  // If the call states it.
  const void* host_memory = nullptr;
  bool has_properties = false;
};
void RegisterMem(const NewMem& mem);

// In all of these, properties come just before the flags, a buffer's size just
// after them, and the host pointer last but one.
template <Type kType, int kFlagsAt = 1>
struct CreateMem : Plain {
  template <class... A>
  static cl_mem Run(Call<cl_mem, A...> call, A... args) {
    NewMem mem{kType, CallWithRoom(call, args...), At<0>(args...)};
    if (mem.handle == nullptr) return nullptr;
    if constexpr (kFlagsAt > 1) {
      const auto* properties = At<kFlagsAt - 1>(args...);
      mem.has_properties = properties != nullptr && *properties != 0;
    }
    if constexpr (kType == Type::kBuffer) mem.size = At<kFlagsAt + 1>(args...);
    if constexpr (kPositionOf<const cl_image_desc*, A...> >= 0) {
      mem.built_on =
          At<kPositionOf<const cl_image_desc*, A...>>(args...)->buffer;
    }
    if (At<kFlagsAt>(args...) & CL_MEM_USE_HOST_PTR) {
      mem.host_memory = At<-2>(args...);
    }
    RegisterMem(mem);
    return mem.handle;
  }
};

struct CreateSubBuffer : Plain {
  static cl_mem Run(auto call, cl_mem parent, auto... args) {
    cl_mem handle = CallWithRoom(call, parent, args...);
    if (handle != nullptr) RegisterMem({Type::kSubBuffer, handle, {}, parent});
    return handle;
  }
};

void RegisterQueue(cl_command_queue queue, cl_context context,
                   cl_device_id device);

struct CreateQueue : Plain {
  static cl_command_queue Run(auto call, cl_context context,
                              cl_device_id device, auto... args) {
    cl_command_queue queue = CallWithRoom(call, context, device, args...);
    if (queue != nullptr) RegisterQueue(queue, context, device);
    shutdown::AfterHeavyCall();
    return queue;
  }
};

// `devices` is empty if the call does not list them.
cl_context MakeContext(absl::FunctionRef<cl_context()> create,
                       std::span<const cl_device_id> devices,
                       objects::CallbackId error_callback);

struct CreateContext : Plain {
  template <class... A>
  static cl_context Run(Call<cl_context, A...> call, A... args) {
    std::span<const cl_device_id> devices;
    if constexpr (kPositionOf<const cl_device_id*, A...> >= 0) {
      devices = ArrayAt<kPositionOf<const cl_device_id*, A...>>(args...);
    }
    const objects::CallbackId id =
        WrapErrorCallback(call.name, At<-3>(args...), At<-2>(args...));
    return MakeContext([&] { return CallWithRoom(call, args...); }, devices,
                       id);
  }
};

// For calls that end in: capacity, array, count. Gives what the array received.
template <class... A>
auto CallForArray(cl_int& status, Call<cl_int, A...> call, A... args) {
  cl_uint own_count = 0;
  cl_uint*& count = At<-1>(args...);
  auto* const array = At<-2>(args...);
  if (array != nullptr && count == nullptr) count = &own_count;
  status = CallWithRoom(call, args...);
  const bool filled = status == CL_SUCCESS && array != nullptr;
  return std::span(array, filled ? std::min(*count, At<-3>(args...)) : 0);
}

struct ListDevices : Plain {
  static cl_int Run(auto call, auto... args) {
    cl_int status = CL_SUCCESS;
    for (cl_device_id device : CallForArray(status, call, args...)) {
      if (device != nullptr) objects::RegisterRootDevice(device);
    }
    objects::NoteDevicesEnumerated();
    shutdown::AfterHeavyCall();
    return status;
  }
};

template <std::uint16_t kFlags = 0>
struct CreateSubDevices : Plain {
  static cl_int Run(auto call, cl_device_id parent, auto... args) {
    cl_int status = CL_SUCCESS;
    for (cl_device_id device : CallForArray(status, call, parent, args...)) {
      objects::Register(
          {Type::kSubDevice, device, objects::DeviceRecord(parent), kFlags});
    }
    return status;
  }
};

// Registers an object that holds the records of several parents.
void RegisterWithParents(objects::Birth birth,
                         std::unique_ptr<objects::ParentDetails> details);

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_CREATE_RULES_H_
