#include "layer/api/kernel_rules.h"

#include <array>
#include <string_view>

#include "absl/strings/str_format.h"
#include "layer/objects/allocations.h"
#include "layer/objects/sites.h"
#include "layer/report/log.h"

namespace clguard::api {
namespace {

using objects::Kind;
using objects::own;
using objects::Record;

// Whether the kernel's parameter takes a handle of this kind, as opposed to a
// number that happens to have the same bits. Nothing if the driver did not keep
// that, as most do only on request.
std::optional<bool> IsDeclaredAs(const Record& kernel, cl_uint index,
                                 Kind kind) {
  const HeldErrors probes_may_fail;
  auto* const handle = objects::HandleOf<cl_kernel>(kernel);
  const auto ask = [&](cl_kernel_arg_info name, auto& answer) {
    return DriverOf(kernel).version >= 120 &&
           own.clGetKernelArgInfo(handle, index, name, sizeof answer, &answer,
                                  nullptr) == CL_SUCCESS;
  };
  if (kind != Kind::kMem) {
    std::array<char, 256> type{};
    if (!ask(CL_KERNEL_ARG_TYPE_NAME, type)) return std::nullopt;
    return std::string_view(type.data()) ==
           (kind == Kind::kSampler ? "sampler_t" : "queue_t");
  }
  if (cl_kernel_arg_address_qualifier space = 0;
      ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER, space)) {
    return space == CL_KERNEL_ARG_ADDRESS_GLOBAL ||
           space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
  }
  return std::nullopt;
}

// False if it cannot be told. May leave a buffer parameter null.
bool TakesHandle(const Record& kernel, cl_uint index, Kind kind) {
  if (const auto declared = IsDeclaredAs(kernel, index, kind)) return *declared;
  // A buffer may be null, and a number may not.
  const HeldErrors probes_may_fail;
  return kind == Kind::kMem &&
         own.clSetKernelArg(objects::HandleOf<cl_kernel>(kernel), index,
                            sizeof(cl_mem), nullptr) == CL_SUCCESS;
}

KernelDetails* DetailsOf(cl_kernel kernel) {
  const Record* const record = objects::Known(kernel);
  return record != nullptr ? record->details<KernelDetails>() : nullptr;
}

KernelDetails::Pointers& PointersOf(KernelDetails& kernel) {
  if (!kernel.pointers) kernel.pointers = KernelDetails::Pointers();
  return *kernel.pointers;
}

}  // namespace

cl_int CheckReleasedArgument(const char* call, const Record& kernel,
                             cl_uint index, Binding& binding) {
  Record& object = *binding.record();
  const bool same = object.generation() == binding.generation();
  const void* const handle = binding.handle();
  const Type type = binding.type();
  const Kind kind = Info(type).kind;
  if (same && Judge(handle, kind).status == HandleStatus::kKept) {
    return CL_SUCCESS;
  }
  // If its release was put off it is whole, and the launch can go ahead. So can
  // one whose object the driver has not freed: some let an argument keep it.
  const objects::Hold whole(same ? &object : nullptr);
  const bool unfreed = same && object.Load().life == objects::Life::kReleased;
  if (whole ? DriverCount(objects::Reference(object)) > 1
            : unfreed && object.Has(objects::kBlockKnown)) {
    return CL_SUCCESS;
  }
  // Only a buffer's parameter can be probed. Of another, a guess may cost a
  // finding, but never the launch.
  const bool is_buffer = type == Type::kBuffer || type == Type::kSubBuffer;
  const std::optional<bool> is_handle = unfreed ? true
                                        : is_buffer
                                            ? TakesHandle(kernel, index, kind)
                                            : IsDeclaredAs(kernel, index, kind);
  if (!is_handle.value_or(true)) {
    binding.Set(nullptr, nullptr);
    return CL_SUCCESS;
  }
  if (whole && is_buffer) {
    own.clSetKernelArg(objects::HandleOf<cl_kernel>(kernel), index,
                       sizeof handle, &handle);
  }
  const bool refuses = !whole && !unfreed && is_handle;
  report::IgnoringOom([&] {
    const std::string name = KernelName(kernel);
    report::Report(
        {.kind = report::FindingKind::kUseAfterRelease,
         .call = call,
         .object = Info(type).name,
         .handle = handle,
         .what = absl::StrFormat(
             "was released while kernel argument %d%s still names it", index,
             name.empty() ? "" : " of \"" + name + '"'),
         .action =
             whole ? "launched the kernel, as the memory was still there"
             : unfreed
                 ? "forwarded the launch, as the driver's frees cannot be seen"
             : refuses
                 ? "refused the launch"
                 : "forwarded the launch, as a number could have those bits",
         .made = same ? object.made() : report::kNoStack,
         .released = same ? object.released() : report::kNoStack});
  });
  return refuses ? CL_INVALID_KERNEL_ARGS : CL_SUCCESS;
}

void RegisterKernel(cl_kernel kernel, Record* program, const Record* original) {
  objects::Birth birth{Type::kKernel, kernel, program};
  report::IgnoringOom([&] {
    auto details = std::make_unique<KernelDetails>(objects::Query<cl_uint>(
        own.clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS));
    for (cl_uint index = 0; Binding & copy : details->arguments) {
      const Binding* const binding = BindingOf(original, index++);
      Record* const object = binding ? binding->record() : nullptr;
      if (object == nullptr) continue;
      if (object->generation() == binding->generation()) {
        copy.Set(object, binding->handle());
      } else {
        copy.SetGone(*object, binding->handle());
      }
    }
    if (original != nullptr && original->details<KernelDetails>() != nullptr) {
      details->pointers = original->details<KernelDetails>()->pointers;
    }
    birth.details = std::move(details);
  });
  objects::Track(std::move(birth));
}

void ReleaseIfUnnamed(const Record& buffer) {
  if (buffer.arguments() != 0) return;
  objects::EndPutOffs([&](const Record& each) { return &each == &buffer; });
}

void ForgetArguments(const Record& kernel) {
  if (auto* details = kernel.details<KernelDetails>()) {
    for (Binding& binding : details->arguments) binding.Set(nullptr, nullptr);
  }
}

cl_int CheckStaleArgument(const char* call, cl_kernel kernel, cl_uint index,
                          Record& object) {
  const Kind kind = Info(object.type()).kind;
  const Record* const record = objects::Known(kernel);
  if (record == nullptr ||
      (kind != Kind::kMem && kind != Kind::kSampler && kind != Kind::kQueue)) {
    return CL_SUCCESS;
  }
  const Judgement judgement = Judge(object.key(), kind);
  if (judgement.status != HandleStatus::kDead ||
      !TakesHandle(*record, index, kind)) {
    return CL_SUCCESS;
  }
  const cl_int error = JudgeUse(call, judgement, kind);
  // A program that ignores the error must not launch with a null or an older
  // buffer in this one's place.
  if (Binding* binding = BindingOf(record, index);
      binding && kind == Kind::kMem) {
    binding->SetGone(object, object.key());
  }
  return error != CL_SUCCESS && kind == Kind::kQueue ? CL_INVALID_DEVICE_QUEUE
                                                     : error;
}

void BindPointer(cl_kernel kernel, cl_uint index, const void* pointer) {
  Record* const allocation = objects::AllocationAt(pointer);
  const bool into_host = pointer != nullptr && allocation == nullptr;
  if (into_host) timeline::StopComparingSources();
  KernelDetails* const details = DetailsOf(kernel);
  if (details == nullptr || index >= details->arguments.size()) return;
  details->arguments[index].Set(allocation, nullptr);
  if (into_host) {
    report::IgnoringOom(
        [&] { PointersOf(*details).into_host[index] = pointer; });
  } else if (details->pointers) {
    details->pointers->into_host.erase(index);
  }
}

void BindIndirect(cl_kernel kernel, cl_uint name, std::size_t size,
                  const void* value) {
  constexpr cl_uint kSvmPointersArm = 0x40B8;
  constexpr cl_uint kIndirectHostAccessIntel = 0x4200;
  constexpr cl_uint kIndirectSharedAccessIntel =
      0x4202;  // The device's is between.
  constexpr cl_uint kUsmPointersIntel = 0x4203;
  KernelDetails* const details = DetailsOf(kernel);
  if (details == nullptr) return;
  if (name == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM ||
      (name >= kIndirectHostAccessIntel &&
       name <= kIndirectSharedAccessIntel)) {
    timeline::StopComparingSources();
    PointersOf(*details).reaches_anything = true;
  } else if (name == CL_KERNEL_EXEC_INFO_SVM_PTRS || name == kSvmPointersArm ||
             name == kUsmPointersIntel) {
    auto& indirect = PointersOf(*details).indirect;
    indirect.clear();
    report::IgnoringOom([&] {
      for (const void* pointer :
           std::span(static_cast<const void* const*>(value),
                     value != nullptr ? size / sizeof(void*) : 0)) {
        if (Record* allocation = objects::AllocationAt(pointer)) {
          indirect.emplace_back(*allocation);
        }
      }
    });
  }
}

void UsePointers(const KernelDetails& kernel, timeline::Command& command) {
  bool shares_memory = kernel.pointers->reaches_anything;
  for (const objects::WeakRef& allocation : kernel.pointers->indirect) {
    command.Uses(allocation.get());
  }
  for (const auto& [index, pointer] : kernel.pointers->into_host) {
    if (kernel.arguments[index].record() != nullptr) continue;  // Replaced.
    command.MayUse(pointer);
    shares_memory = true;
  }
  if (kernel.pointers->reaches_anything) command.MayUseAnyAllocation();
  if (shares_memory) command.TalksWithHost();
}

}  // namespace clguard::api
