// Calls that give the program an object.

#ifndef CLGUARD_LAYER_API_CREATE_RULES_H_
#define CLGUARD_LAYER_API_CREATE_RULES_H_

#include <algorithm>
#include <span>

#include "layer/api/call.h"
#include "layer/api/callbacks.h"
#include "layer/api/context_errors.h"
#include "layer/objects/blocks.h"
#include "layer/objects/devices.h"
#include "layer/objects/put_off.h"
#include "layer/shutdown/arming.h"
#include "layer/shutdown/loader_lock.h"

namespace clguard::api {

using objects::Type;

constexpr bool IsShortage(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
         status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY ||
         status == CL_DEVICE_PARTITION_FAILED;
}

[[gnu::noinline]] auto CallAgainIfShort(bool (*is_shortage)(cl_int),
                                        cl_int& status, auto call,
                                        auto... args) {
  HeldErrors errors;
  const auto result = CallForStatus(status, call, args...);
  if (is_shortage(status)) {
    errors.Drop();
    if (objects::EndPutOffs([](const objects::Record&) { return true; })) {
      return CallForStatus(status, call, args...);
    }
  }
  errors.Deliver();
  return result;
}

// A release that the layer has put off must not be what makes a call fail.
auto CallWithRoom(bool (*is_shortage)(cl_int), cl_int& status, auto call,
                  auto... args) {
  return objects::any_put_off()
             ? CallAgainIfShort(is_shortage, status, call, args...)
             : CallForStatus(status, call, args...);
}

template <class R, class... A>
R CallWithRoom(Call<R, A...> call, std::type_identity_t<A>... args) {
  cl_int status = CL_SUCCESS;
  return CallWithRoom(IsShortage, status, call, args...);
}

// The short way, for an object that needs nothing but its record. The first
// argument is its context.
template <Type kType, class Routes>
auto CreatePlain(std::uint64_t size, cl_context context, auto... args) {
  objects::Record* const parent = objects::Peek(context);
  if (!objects::IsLive(parent, objects::Kind::kContext) ||
      !objects::IsLayoutKnown(kType, *parent) || objects::any_put_off() ||
      objects::options.stack_when_made()) [[unlikely]] {
    return Routes::Ordinary(context, args...);
  }
  const auto track = [&](const void* handle) {
    objects::TrackPlain(kType, handle, *parent, size);
  };
  return Routes::Direct(track, context, args...);
}

// The first argument is the parent.
template <Type kType, std::uint16_t kFlags = 0>
struct Create : Plain {
  static constexpr bool kPicksRoute = kType == Type::kUserEvent;

  template <class Routes>
  static auto Route(auto... args) {
    return CreatePlain<kType, Routes>(0, args...);
  }

  static auto Run(auto call, auto parent, auto... args) {
    objects::Record* const record = objects::Known(parent);
    const objects::BlockSearch search(kType, record);
    const auto handle = CallWithRoom(call, parent, args...);
    if (handle != nullptr) objects::Track({kType, handle, record, kFlags});
    return handle;
  }
};

// An object of a graphics API, with which its context is then shared too.
template <Type kType>
struct Import : Plain {
  static auto Run(auto call, cl_context context, auto... args) {
    if (objects::Record* record = objects::Known(context)) {
      record->Mark(objects::kSharedWithGraphics);
    }
    return Create<kType>::Run(call, context, args...);
  }
};

struct NewMem {
  Type type;
  cl_mem handle;
  objects::Record* context = nullptr;
  cl_mem built_on = nullptr;
  std::size_t size = 0;  // If the call states it.
  const void* host_memory = nullptr;
  const char* call = "";
  bool has_properties = false;
};
void RegisterMem(const NewMem& mem);

// In all of these, properties come just before the flags, and the host pointer
// last but one, after a buffer's size.
template <Type kType, int kFlagsAt = 1>
struct CreateMem : Plain {
  static constexpr bool kPicksRoute = kType == Type::kBuffer && kFlagsAt == 1;

  template <class Routes>
  static cl_mem Route(auto... args) {
    return (At<kFlagsAt>(args...) & CL_MEM_USE_HOST_PTR) == 0
               ? CreatePlain<kType, Routes>(At<-3>(args...), args...)
               : Routes::Ordinary(args...);
  }

  template <class... A>
  static cl_mem Run(Call<cl_mem, A...> call, A... args) {
    objects::Record* const context = objects::Known(At<0>(args...));
    const objects::BlockSearch search(kType, context);
    NewMem mem{kType, CallWithRoom(call, args...), context};
    if (mem.handle == nullptr) return nullptr;
    if constexpr (kFlagsAt > 1) {
      const auto* properties = At<kFlagsAt - 1>(args...);
      mem.has_properties = properties != nullptr && *properties != 0;
    }
    if constexpr (kType == Type::kBuffer) mem.size = At<-3>(args...);
    if constexpr (kPositionOf<const cl_image_desc*, A...> >= 0) {
      mem.built_on =
          At<kPositionOf<const cl_image_desc*, A...>>(args...)->buffer;
    }
    if (At<kFlagsAt>(args...) & CL_MEM_USE_HOST_PTR) {
      mem.host_memory = At<-2>(args...);
      mem.call = call.name;
    }
    RegisterMem(mem);
    return mem.handle;
  }
};

// Another way to see the memory object at `kBaseAt`.
template <Type kType, int kBaseAt = 0>
struct CreateView : Plain {
  static cl_mem Run(auto call, auto... args) {
    cl_mem base = At<kBaseAt>(args...);
    const objects::BlockSearch search(kType, objects::Known(base));
    cl_mem handle = CallWithRoom(call, args...);
    if (handle != nullptr) RegisterMem({kType, handle, {}, base});
    return handle;
  }
};

void RegisterQueue(cl_command_queue queue, cl_context context,
                   cl_device_id device);

struct CreateQueue : Plain {
  static cl_command_queue Run(auto call, cl_context context,
                              cl_device_id device, auto... args) {
    const objects::BlockSearch search(Type::kQueue, objects::Known(context));
    cl_command_queue queue = CallWithRoom(call, context, device, args...);
    if (queue != nullptr) RegisterQueue(queue, context, device);
    shutdown::AfterHeavyCall();
    return queue;
  }
};

// `devices` is empty if the call does not list them.
void RegisterContext(cl_context context,
                     const cl_context_properties* properties,
                     std::span<const cl_device_id> devices,
                     timeline::CallbackId error_callback);

struct CreateContext : Plain {
  template <class... A>
  static cl_context Run(Call<cl_context, A...> call, A... args) {
    std::span<const cl_device_id> devices;
    if constexpr (kPositionOf<const cl_device_id*, A...> >= 0) {
      devices = ArrayAt<kPositionOf<const cl_device_id*, A...>>(args...);
    } else {
      shutdown::BeforeDevicesStart(call.name, At<0>(args...));
    }
    const timeline::CallbackId id =
        WrapErrorCallback(call.name, At<-3>(args...), At<-2>(args...));
    const objects::BlockSearch search(Type::kContext, nullptr);
    cl_context context = CallWithRoom(call, args...);
    RegisterContext(context, At<0>(args...), devices, id);
    shutdown::AfterNewContext();
    return context;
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
    shutdown::BeforeDevicesStart(call.name, At<0>(args...));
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
    const objects::BlockSearch search(Type::kSubDevice, objects::Known(parent));
    for (cl_device_id device : CallForArray(status, call, parent, args...)) {
      objects::Track(
          {Type::kSubDevice, device, objects::DeviceRecord(parent), kFlags});
    }
    return status;
  }
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_CREATE_RULES_H_
