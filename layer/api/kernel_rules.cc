#include "layer/api/kernel_rules.h"

#include <array>
#include <string_view>

#include "absl/strings/str_format.h"
#include "layer/objects/allocations.h"
#include "layer/objects/sites.h"
#include "layer/report/log.h"

namespace clguard::api {
namespace {

using objects::HandleStatus;
using objects::Kind;
using objects::own;
using objects::Record;

// Whether the kernel's parameter takes a handle of this kind, as opposed to a
// number that happens to have the same bits. False if that cannot be told.
// May leave a buffer parameter null.
bool TakesHandle(const Record& kernel, cl_uint index, Kind kind) {
  const HeldErrors probes_may_fail;
  auto* const handle = objects::HandleOf<cl_kernel>(kernel);
  const auto ask = [&](cl_kernel_arg_info name, auto& answer) {
    return DriverOf(kernel).version >= 120 &&
           own.clGetKernelArgInfo(handle, index, name, sizeof answer, &answer,
                                  nullptr) == CL_SUCCESS;
  };
  if (kind != Kind::kMem) {
    std::array<char, 256> type{};
    return ask(CL_KERNEL_ARG_TYPE_NAME, type) &&
           std::string_view(type.data()) ==
               (kind == Kind::kSampler ? "sampler_t" : "queue_t");
  }
  if (cl_kernel_arg_address_qualifier space = 0;
      ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER, space)) {
    return space == CL_KERNEL_ARG_ADDRESS_GLOBAL ||
           space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
  }
  // Most drivers keep that information only on request. But a buffer may be
  // null, and a number may not.
  return own.clSetKernelArg(handle, index, sizeof(cl_mem), nullptr) ==
         CL_SUCCESS;
}

// The buffer of an argument has a count of zero, or its record was reused.
cl_int CheckReleasedArgument(const char* call, const Record& kernel,
                             cl_uint index, Binding& binding) {
  Record& mem = *binding.record();
  const bool same = mem.generation() == binding.generation();
  const void* const handle = binding.handle();
  if (same &&
      objects::Judge(handle, Kind::kMem).status == HandleStatus::kKept) {
    return CL_SUCCESS;
  }
  // If its release was put off it is whole, and the launch can go ahead. So can
  // one whose buffer the driver has not freed: some let an argument keep it.
  const objects::Hold whole(same ? &mem : nullptr);
  const bool unfreed = same && mem.Load().life == objects::Life::kReleased;
  if (whole ? DriverCount(objects::Reference(mem)) > 1
            : unfreed && mem.Has(objects::kBlockKnown)) {
    return CL_SUCCESS;
  }
  if (!unfreed && !TakesHandle(kernel, index, Kind::kMem)) {
    binding.Set(nullptr, nullptr);
    return CL_SUCCESS;
  }
  if (whole) {
    own.clSetKernelArg(objects::HandleOf<cl_kernel>(kernel), index,
                       sizeof handle, &handle);
  }
  report::IgnoringOom([&] {
    const std::string name = KernelName(kernel);
    report::Report(
        {.kind = report::FindingKind::kUseAfterRelease,
         .call = call,
         .object = Info(same ? mem.type() : Type::kBuffer).name,
         .handle = handle,
         .what = absl::StrFormat(
             "was released while kernel argument %d%s still names it", index,
             name.empty() ? "" : " of \"" + name + '"'),
         .action =
             whole ? "launched the kernel, as the memory was still there"
             : unfreed
                 ? "forwarded the launch, as the driver's frees cannot be seen"
                 : "refused the launch",
         .made = same ? mem.made() : report::kNoStack,
         .released = same ? mem.released() : report::kNoStack});
  });
  return whole || unfreed ? CL_SUCCESS : CL_INVALID_KERNEL_ARGS;
}

}  // namespace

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
      details->indirect = original->details<KernelDetails>()->indirect;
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
  const objects::Judgement judgement = objects::Judge(object.key(), kind);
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
  if (pointer != nullptr && !allocation) objects::StopComparingSources();
  if (Binding* binding = BindingOf(objects::Known(kernel), index)) {
    binding->Set(allocation, nullptr);
  }
}

void BindIndirect(cl_kernel kernel, cl_uint name, std::size_t size,
                  const void* value) {
  constexpr cl_uint kSvmPointersArm = 0x40B8;
  constexpr cl_uint kUsmPointersIntel = 0x4203;
  if (name == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM) {
    objects::StopComparingSources();
  }
  const Record* const record = objects::Known(kernel);
  auto* const details = record ? record->details<KernelDetails>() : nullptr;
  if (details == nullptr ||
      (name != CL_KERNEL_EXEC_INFO_SVM_PTRS && name != kSvmPointersArm &&
       name != kUsmPointersIntel)) {
    return;
  }
  details->indirect.clear();
  report::IgnoringOom([&] {
    for (const void* pointer :
         std::span(static_cast<const void* const*>(value),
                   value != nullptr ? size / sizeof(void*) : 0)) {
      if (Record* allocation = objects::AllocationAt(pointer)) {
        details->indirect.emplace_back(*allocation);
      }
    }
  });
}

cl_int PrepareLaunch(const char* call, Record& kernel,
                     objects::Command& command) {
  command.HasResults();
  command.Uses(&kernel);
  auto* const details = kernel.details<KernelDetails>();
  if (details == nullptr) return CL_SUCCESS;
  for (cl_uint index = 0; index < details->arguments.size(); ++index) {
    Binding& binding = details->arguments[index];
    Record* const object = binding.record();
    if (object == nullptr) continue;
    const bool same = object->generation() == binding.generation();
    if ((!same || object->Load().count == 0) && binding.handle()) [[unlikely]] {
      const cl_int error = CheckReleasedArgument(call, kernel, index, binding);
      if (error != CL_SUCCESS) return error;
    }
    if (same) command.Uses(object);
  }
  for (const objects::WeakRef& allocation : details->indirect) {
    command.Uses(allocation.get());
  }
  return CL_SUCCESS;
}

}  // namespace clguard::api
