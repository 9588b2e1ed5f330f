// The kinds of OpenCL object.

#ifndef CLGUARD_LAYER_OBJECTS_KINDS_H_
#define CLGUARD_LAYER_OBJECTS_KINDS_H_

#include <CL/cl_icd.h>

#include <array>
#include <cstdint>
#include <string_view>

// Older headers lack these.
struct _cl_command_buffer_khr;
struct _cl_semaphore_khr;
struct _cl_accelerator_intel;

namespace clguard::objects {

using CommandBuffer = _cl_command_buffer_khr*;
using Semaphore = _cl_semaphore_khr*;
using Accelerator = _cl_accelerator_intel*;

// What a handle's C type says it is.
enum class Kind : std::uint32_t {
  kDevice,
  kContext,
  kQueue,
  kMem,
  kSampler,
  kProgram,
  kKernel,
  kEvent,
  kCommandBuffer,
  kSemaphore,
  kAccelerator,
  kAllocation,
};

// What users call it.
enum class Type : std::uint8_t {
  kRootDevice,
  kSubDevice,
  kContext,
  kQueue,
  kBuffer,
  kSubBuffer,
  kImage,
  kPipe,
  kSampler,
  kProgram,
  kKernel,
  kEvent,
  kUserEvent,
  kCommandBuffer,
  kSemaphore,
  kAccelerator,
  kSvm,
  kUsm,
  kMapping,
};

struct KindInfo {
  Type usual_type;
  cl_int invalid;  // The error for a bad handle of this kind.
};

inline constexpr auto kKinds = std::to_array<KindInfo>({
    {Type::kSubDevice, CL_INVALID_DEVICE},
    {Type::kContext, CL_INVALID_CONTEXT},
    {Type::kQueue, CL_INVALID_COMMAND_QUEUE},
    {Type::kBuffer, CL_INVALID_MEM_OBJECT},
    {Type::kSampler, CL_INVALID_SAMPLER},
    {Type::kProgram, CL_INVALID_PROGRAM},
    {Type::kKernel, CL_INVALID_KERNEL},
    {Type::kEvent, CL_INVALID_EVENT},
    {Type::kCommandBuffer, -1138},  // CL_INVALID_COMMAND_BUFFER_KHR
    {Type::kSemaphore, -1142},      // CL_INVALID_SEMAPHORE_KHR
    {Type::kAccelerator, -1094},    // CL_INVALID_ACCELERATOR_INTEL
    {Type::kSvm, CL_INVALID_VALUE},
});

struct TypeInfo {
  std::string_view name;  // Stable: reports and the C API use these.
  Kind kind;
};

inline constexpr auto kTypes = std::to_array<TypeInfo>({
    {"device", Kind::kDevice},       {"sub-device", Kind::kDevice},
    {"context", Kind::kContext},     {"queue", Kind::kQueue},
    {"buffer", Kind::kMem},          {"sub-buffer", Kind::kMem},
    {"image", Kind::kMem},           {"pipe", Kind::kMem},
    {"sampler", Kind::kSampler},     {"program", Kind::kProgram},
    {"kernel", Kind::kKernel},       {"event", Kind::kEvent},
    {"user-event", Kind::kEvent},    {"command-buffer", Kind::kCommandBuffer},
    {"semaphore", Kind::kSemaphore}, {"accelerator", Kind::kAccelerator},
    {"svm", Kind::kAllocation},      {"usm", Kind::kAllocation},
    {"mapping", Kind::kAllocation},
});

constexpr const KindInfo& Info(Kind kind) {
  return kKinds[static_cast<std::size_t>(kind)];
}
constexpr const TypeInfo& Info(Type type) {
  return kTypes[static_cast<std::size_t>(type)];
}

// The kind of each counted handle type.
template <class T>
inline constexpr auto kKindOf = nullptr;
template <>
inline constexpr Kind kKindOf<cl_device_id> = Kind::kDevice;
template <>
inline constexpr Kind kKindOf<cl_context> = Kind::kContext;
template <>
inline constexpr Kind kKindOf<cl_command_queue> = Kind::kQueue;
template <>
inline constexpr Kind kKindOf<cl_mem> = Kind::kMem;
template <>
inline constexpr Kind kKindOf<cl_sampler> = Kind::kSampler;
template <>
inline constexpr Kind kKindOf<cl_program> = Kind::kProgram;
template <>
inline constexpr Kind kKindOf<cl_kernel> = Kind::kKernel;
template <>
inline constexpr Kind kKindOf<cl_event> = Kind::kEvent;
template <>
inline constexpr Kind kKindOf<CommandBuffer> = Kind::kCommandBuffer;
template <>
inline constexpr Kind kKindOf<Semaphore> = Kind::kSemaphore;
template <>
inline constexpr Kind kKindOf<Accelerator> = Kind::kAccelerator;

template <class T>
concept Handle = std::is_same_v<decltype(kKindOf<T>), const Kind>;

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_KINDS_H_
