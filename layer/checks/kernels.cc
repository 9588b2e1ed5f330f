#include "layer/checks/kernels.h"

#include <cstring>

#include "absl/strings/str_format.h"
#include "layer/checks/causes.h"
#include "layer/checks/commands.h"
#include "layer/checks/memory.h"
#include "layer/checks/side_table.h"

namespace clguard::checks {
namespace {

// The first dimension of a launch.
struct Items {
  std::size_t first = 0;
  std::size_t count = 0;
  bool starts_at_0 = true;  // In the other dimensions.
};

bool TakesMemory(const Parameter& parameter) {
  return parameter.space == 0 ||
         parameter.space == CL_KERNEL_ARG_ADDRESS_GLOBAL ||
         parameter.space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
}

// Makes the call. `describe(argument)` runs under the lock.
void SetArgument(Call& call, cl_kernel handle, cl_uint index, auto why_not,
                 auto describe) {
  const bool succeeded = call.Go();
  const auto kernel = KernelOf(handle);
  if (kernel == nullptr) return;
  if (!succeeded) call.cause = why_not(*kernel->signature);
  const auto failure = Explain(call);
  const Guard guard(locks::checks);
  if (index >= kernel->arguments.size()) return;
  Argument& argument = kernel->arguments[index];
  if (succeeded) {
    argument = {.is_set = true};
    describe(argument, kernel->signature->parameters[index]);
  }
  argument.refused = failure;
}

Effect EffectOf(const Parameter& parameter, cl_mem_flags flags) {
  if (parameter.is_stored_to) return Effect::kWrites;
  if ((parameter.is_const && !parameter.loses_const) ||
      (flags & CL_MEM_READ_ONLY) != 0 ||
      parameter.image_access == CL_KERNEL_ARG_ACCESS_READ_ONLY) {
    return Effect::kReads;
  }
  return parameter.is_used &&
                 ((flags & CL_MEM_WRITE_ONLY) != 0 ||
                  parameter.image_access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY)
             ? Effect::kWrites
             : Effect::kMayWrite;
}

Access AccessOf(const Kernel& kernel, std::size_t index, Items items) {
  const Argument& argument = kernel.arguments[index];
  const Parameter& parameter = kernel.signature->parameters[index];
  Access access{{argument.view->whole,
                 {},
                 EffectOf(parameter, argument.view->flags),
                 parameter.is_used},
                argument.view,
                static_cast<int>(index)};
  if (argument.pointer != 0) {
    access.span = {argument.pointer, access.span.end() - argument.pointer};
  }
  for (const std::size_t factor : parameter.if_positive) {
    // Its sign is not known, so it may be negative if it is large.
    const Argument& given = kernel.arguments[factor];
    access.happens &= given.number > 0 && given.number <= INT32_MAX;
  }
  std::uint64_t end = items.first + items.count;
  if (parameter.is_bounded) {
    end = std::min(end, parameter.bound && parameter.by_global_id
                            ? kernel.arguments[*parameter.bound].number
                            : 1);
    access.happens &= items.first < end && items.starts_at_0;
  }
  // An element of an unknown type may be an array, which is not loaded.
  access.reads_first =
      access.happens && parameter.is_loaded_first && parameter.size != 0;
  if (!access.happens || !parameter.by_global_id || parameter.size == 0) {
    return access;
  }
  if (parameter.is_stored_to) access.stores_up_to = end * parameter.size;
  end = std::min<std::uint64_t>(end, access.span.row / parameter.size);
  if (items.first < end) {
    access.sure = {
        access.span.start + items.first * parameter.size,
        static_cast<std::size_t>(end - items.first) * parameter.size};
    access.is_only_sure = parameter.only_by_global_id &&
                          (!parameter.is_bounded || parameter.bound);
  }
  return access;
}

// `shape` tells launches of different ranges apart.
void Launch(Call& call, cl_kernel handle, Items items, std::size_t shape,
            auto why_not) {
  Command command{{call.name, call.stack()}};
  command.shape = shape;
  const auto kernel = KernelOf(handle);
  if (kernel != nullptr) {
    command.kernel = kernel->signature;
    const Guard guard(locks::checks);
    for (std::size_t i = 0; i < kernel->arguments.size(); ++i) {
      const Argument& argument = kernel->arguments[i];
      if (argument.view)
        command.accesses.push_back(AccessOf(*kernel, i, items));
      if (argument.stillborn && kernel->signature->parameters[i].is_used) {
        call.faults.push_back(Ignored(*argument.stillborn, call,
                                      "launched a kernel on the null handle"));
      }
      if (!argument.refused) continue;
      call.faults.push_back(
          Ignored(*argument.refused, call, "launched that kernel"));
      call.is_explained |= !argument.is_set;
    }
  }
  for (Access& access : command.accesses) {
    // A launch that the driver will refuse overruns nothing.
    if (access.stores_up_to > access.span.row &&
        !(why_not(*kernel, CL_INVALID_KERNEL_ARGS) +
          why_not(*kernel, CL_INVALID_WORK_GROUP_SIZE))
             .empty()) {
      access.stores_up_to = 0;
    }
  }
  Report(call.faults);
  Enqueue(call, std::move(command), [&] {
    return kernel != nullptr ? why_not(*kernel, call.status()) : std::string();
  });
}

}  // namespace

void CloneKernel(Call& call, cl_kernel source) {
  if (!call.Go()) return;
  const Guard guard(locks::checks);
  if (const auto original = Recall<Kernel>(source)) {
    Remember(static_cast<cl_kernel>(call.result),
             std::make_shared<Kernel>(*original));
  }
}

void SetKernelArg(Call& call, cl_kernel kernel, cl_uint index, std::size_t size,
                  const void* value) {
  const auto why_not = [&](const Signature& signature) {
    return WhyNoArgument(call.status(), signature, index, size, value);
  };
  SetArgument(call, kernel, index, why_not,
              [&](Argument& argument, const Parameter& parameter)
                  ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
                    if (value == nullptr || size > sizeof argument.number)
                      return;
                    std::memcpy(&argument.number, value, size);
                    if (size != sizeof(cl_mem) || !TakesMemory(parameter))
                      return;
                    cl_mem mem = nullptr;
                    std::memcpy(&mem, value, size);
                    argument.view = Recall<const View>(mem);
                    if (mem == nullptr)
                      argument.stillborn = FailedMakerOf(Kind::kMem);
                    if (argument.view) {
                      argument.view->memory->is_only_staging = false;
                    }
                  });
}

void SetKernelPointer(Call& call, cl_kernel kernel, cl_uint index,
                      const void* pointer) {
  const auto why_not = [&](const Signature& signature) {
    return WhyNoArgument(call.status(), signature, index, sizeof pointer,
                         &pointer);
  };
  SetArgument(call, kernel, index, why_not,
              [&](Argument& argument, const Parameter& /*parameter*/)
                  ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
                    argument.view = AllocationViewAt(pointer);
                    argument.pointer = reinterpret_cast<Address>(pointer);
                  });
}

void SetKernelAddress(Call& call, cl_kernel kernel, cl_uint index) {
  SetKernelPointer(call, kernel, index, nullptr);
}

void EnqueueKernel(Call& call, cl_command_queue queue, cl_kernel kernel,
                   cl_uint dimensions, const std::size_t* offset,
                   const std::size_t* global, const std::size_t* local) {
  const auto why_not = [&](const Kernel& known, cl_int status) {
    return WhyNoLaunch(status, queue, kernel, known, dimensions, global, local);
  };
  Items items;
  std::size_t shape = 0;
  if (global != nullptr && dimensions >= 1 && dimensions <= 3) {
    items = {offset != nullptr ? offset[0] : 0, global[0]};
    for (cl_uint i = 0; i < dimensions; ++i) {
      shape = (shape * 31 + global[i]) * 31 + (offset ? offset[i] : 0);
      if (global[i] == 0) items.count = 0;
      if (i > 0 && offset != nullptr && offset[i] != 0)
        items.starts_at_0 = false;
    }
  }
  if (items.count != 0) return Launch(call, kernel, items, shape, why_not);
  // If the driver takes it at all, it is a marker.
  Enqueue(call, {{call.name, call.stack()}}, [&] {
    const auto known = KernelOf(kernel);
    return known != nullptr ? why_not(*known, call.status()) : std::string();
  });
}

void EnqueueTask(Call& call, cl_command_queue queue, cl_kernel kernel) {
  const std::size_t one = 1;
  EnqueueKernel(call, queue, kernel, 1, nullptr, &one, &one);
}

void EnqueueOtherKernel(Call& call, cl_command_queue /*queue*/,
                        cl_kernel kernel) {
  Launch(call, kernel, {}, 0, [](const Kernel& /*known*/, cl_int /*status*/) {
    return std::string();
  });
}

}  // namespace clguard::checks
