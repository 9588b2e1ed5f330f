// Kernels and their arguments. An argument does not keep what it names, so the
// layer remembers each one and looks again at the launch.

#ifndef CLGUARD_LAYER_API_KERNEL_RULES_H_
#define CLGUARD_LAYER_API_KERNEL_RULES_H_

#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "layer/api/create_rules.h"
#include "layer/timeline/command.h"

namespace clguard::api {

[[gnu::cold]] void ReleaseIfUnnamed(const objects::Record& buffer);

// A memory object, a sampler or an allocation that a kernel will use.
struct Binding {
  // Also keeps the count of arguments that name each object.
  void Set(objects::Record* object, const void* value) {
    objects::Record* const old = Named();
    record.Set(object);
    if (object != nullptr) {
      generation.Set(object->generation());
      handle.Set(value);
      type.Set(object->type());
      if (value != nullptr) object->arguments.Add(1);
    }
    if (old == nullptr) return;
    old->arguments.Add(-1);
    if (old->Has(objects::kPutOff)) [[unlikely]] {
      ReleaseIfUnnamed(*old);
    }
  }

  // Names a buffer that is gone.
  void SetGone(objects::Record& object, const void* value) {
    Set(nullptr, nullptr);
    record.Set(&object);
    generation.Set(object.generation() - 1);
    handle.Set(value);
    type.Set(Type::kBuffer);
  }

  // Null if its record has been reused.
  objects::Record* Object() const {
    return objects::WeakRef(record(), generation()).get();
  }
  objects::Record* Named() const {
    return handle() != nullptr ? Object() : nullptr;
  }

  bool IsLiveBuffer(const void* value) const {
    const objects::Record* const bound = record();
    return handle() == value && bound != nullptr &&
           bound->generation() == generation() &&
           objects::IsLive(bound, objects::Kind::kMem);
  }

  objects::Relaxed<objects::Record*> record;
  objects::Relaxed<std::uint32_t> generation;
  objects::Relaxed<Type> type;
  objects::Relaxed<const void*> handle;  // Null for an allocation.
};

struct KernelDetails : objects::Details {
  explicit KernelDetails(std::size_t count) : arguments(count) {}

  std::vector<Binding> arguments;

  // What only kernels on SVM and USM have.
  struct Pointers {
    std::vector<objects::WeakRef> indirect;    // From clSetKernelExecInfo.
    std::map<cl_uint, const void*> into_host;  // Arguments, by their index.
    bool reaches_anything = false;
  };
  std::optional<Pointers> pointers;
};

inline Binding* BindingOf(const objects::Record* kernel, cl_uint index) {
  auto* const details = kernel ? kernel->details<KernelDetails>() : nullptr;
  return details != nullptr && index < details->arguments.size()
             ? &details->arguments[index]
             : nullptr;
}

// `original` is the kernel that this one is a clone of, or null.
void RegisterKernel(cl_kernel kernel, objects::Record* program,
                    const objects::Record* original);

// At the program's last release of a kernel.
void ForgetArguments(const objects::Record& kernel);

struct CreateKernel : Plain {
  static cl_kernel Run(auto call, cl_program program, auto... args) {
    const objects::BlockSearch search(Type::kKernel, objects::Known(program));
    cl_kernel kernel = CallWithRoom(call, program, args...);
    if (kernel) RegisterKernel(kernel, objects::Known(program), nullptr);
    return kernel;
  }
};

struct CreateKernels : Plain {
  static cl_int Run(auto call, cl_program program, auto... args) {
    cl_int status = CL_SUCCESS;
    const objects::BlockSearch search(Type::kKernel, objects::Known(program));
    for (cl_kernel kernel : CallForArray(status, call, program, args...)) {
      RegisterKernel(kernel, objects::Known(program), nullptr);
    }
    return status;
  }
};

struct CloneKernel : Plain {
  static cl_kernel Run(auto call, cl_kernel source, cl_int* error) {
    const objects::BlockSearch search(Type::kKernel, objects::Known(source));
    cl_kernel kernel = CallWithRoom(call, source, error);
    const objects::Record* original = objects::Known(source);
    if (kernel != nullptr) {
      RegisterKernel(kernel, original ? original->parent() : nullptr, original);
    }
    return kernel;
  }
};

// For argument bytes that equal the address of an object with a count of zero.
// Returns the call's error, or CL_SUCCESS if they may be passed on.
[[gnu::cold]] cl_int CheckStaleArgument(const char* call, cl_kernel kernel,
                                        cl_uint index, objects::Record& object);

struct SetArgument : Plain {
  static constexpr bool kPicksRoute = true;

  template <class Routes>
  static cl_int Route(cl_kernel kernel, cl_uint index, std::size_t size,
                      const void* value) {
    const objects::Record* const record = objects::Peek(kernel);
    if (!objects::IsLive(record, objects::Kind::kKernel)) [[unlikely]] {
      return Routes::Ordinary(kernel, index, size, value);
    }
    if (size == sizeof(cl_mem)) {
      Binding* const binding = BindingOf(record, index);
      if (binding == nullptr) [[unlikely]] {
        return Routes::Ordinary(kernel, index, size, value);
      }
      if (!binding->IsLiveBuffer(AsHandle(value))) {
        return Rebind<Routes>(kernel, index, size, value, *binding);
      }
    }
    return Routes::Direct([] {}, kernel, index, size, value);
  }

  // Apart, so that only this case pays for the registers that it keeps.
  template <class Routes>
  [[gnu::noinline, gnu::flatten]] static cl_int Rebind(cl_kernel kernel,
                                                       cl_uint index,
                                                       std::size_t size,
                                                       const void* value,
                                                       Binding& binding) {
    const void* const handle = AsHandle(value);
    objects::Record* const object = objects::Peek(handle);
    if (object != nullptr && !objects::IsLive(object, objects::Kind::kMem))
        [[unlikely]] {
      return Routes::Ordinary(kernel, index, size, value);
    }
    const auto bind = [&] { binding.Set(object, handle); };
    return Routes::Direct(bind, kernel, index, size, value);
  }

  static const void* AsHandle(const void* value) {
    const void* handle = nullptr;
    if (value != nullptr) std::memcpy(&handle, value, sizeof handle);
    return handle;
  }

  static cl_int Run(auto call, cl_kernel kernel, cl_uint index,
                    std::size_t size, const void* value) {
    if (size != sizeof(cl_mem)) return call(kernel, index, size, value);
    const void* const handle = AsHandle(value);
    objects::Record* object = objects::Peek(handle);
    if (object != nullptr) {
      const objects::State state = object->Load();
      if (state.count == 0) [[unlikely]] {
        const cl_int error =
            CheckStaleArgument(call.name, kernel, index, *object);
        if (error != CL_SUCCESS) return error;
      }
      if ((state.kind != objects::Kind::kMem &&
           state.kind != objects::Kind::kSampler) ||
          state.life > objects::Life::kReleased) {
        object = nullptr;
      }
    }
    const cl_int status = call(kernel, index, size, value);
    if (status != CL_SUCCESS) return status;
    if (Binding* binding = BindingOf(objects::Known(kernel), index)) {
      binding->Set(object, handle);
    }
    return status;
  }
};

void BindPointer(cl_kernel kernel, cl_uint index, const void* pointer);

struct SetPointerArgument : Plain {
  template <class Pointer>
  static cl_int Run(auto call, cl_kernel kernel, cl_uint index,
                    Pointer pointer) {
    const cl_int status = call(kernel, index, pointer);
    if (status == CL_SUCCESS) {
      if constexpr (std::is_pointer_v<Pointer>) {
        BindPointer(kernel, index, pointer);
      } else {
        BindPointer(kernel, index, nullptr);  // An address on the device.
      }
    }
    return status;
  }
};

void BindIndirect(cl_kernel kernel, cl_uint name, std::size_t size,
                  const void* value);

struct SetExecInfo : Plain {
  static cl_int Run(auto call, auto... args) {
    const cl_int status = call(args...);
    if (status == CL_SUCCESS) BindIndirect(args...);
    return status;
  }
};

// The object of an argument has a count of zero, or its record was reused.
[[gnu::cold]] cl_int CheckReleasedArgument(const char* call,
                                           const objects::Record& kernel,
                                           cl_uint index, Binding& binding);
void UsePointers(const KernelDetails& kernel, timeline::Command& command);

// Whether it has run before, and names only live objects on the device.
inline bool IsPlain(const objects::Record& kernel) {
  const auto* const details = kernel.details<KernelDetails>();
  if (details == nullptr || details->pointers || !kernel.point.load())
    return false;
  for (const Binding& binding : details->arguments) {
    const objects::Record* const object = binding.record();
    if (object != nullptr &&
        (object->generation() != binding.generation() ||
         object->Load().count == 0 || object->Has(objects::kHasHostSide))) {
      return false;
    }
  }
  return true;
}

// Tells the command what the kernel will use. Returns an error if an argument
// names an object that the driver has destroyed.
inline cl_int PrepareLaunch(const char* call, objects::Record& kernel,
                            timeline::Command& command) {
  command.HasResults();
  command.Uses(&kernel);
  auto* const details = kernel.details<KernelDetails>();
  if (details == nullptr) return CL_SUCCESS;
  for (Binding& binding : details->arguments) {
    objects::Record* const object = binding.record();
    if (object == nullptr) continue;
    const bool same = object->generation() == binding.generation();
    if ((!same || object->Load().count == 0) && binding.handle()) [[unlikely]] {
      const auto index =
          static_cast<cl_uint>(&binding - details->arguments.data());
      const cl_int error = CheckReleasedArgument(call, kernel, index, binding);
      if (error != CL_SUCCESS) return error;
    }
    if (same) command.Uses(object);
  }
  if (details->pointers) [[unlikely]] {
    UsePointers(*details, command);
  }
  return CL_SUCCESS;
}

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_KERNEL_RULES_H_
