#include "layer/checks/causes.h"

#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "layer/checks/kernels.h"
#include "layer/checks/memory.h"
#include "layer/checks/missing_flush.h"
#include "layer/objects/lookup.h"
#include "layer/timeline/queue.h"

namespace clguard::checks {
namespace {

using absl::StrFormat;
using objects::Record;
using Sizes = std::vector<std::size_t>;

template <class T>
bool CanAsk(T handle) {
  const Record* const record = objects::Known(handle);
  return record != nullptr && record->Load().life == objects::Life::kHeld;
}

std::vector<cl_device_id> DevicesOf(cl_context context) {
  return AskAll<std::vector<cl_device_id>>(driver.clGetContextInfo, context,
                                           CL_CONTEXT_DEVICES);
}

// The greatest among a context's devices.
template <class T = cl_ulong>
T LimitOf(cl_context context, cl_device_info name) {
  T most = 0;
  for (cl_device_id device : DevicesOf(context)) {
    most = std::max(most, Ask<T>(driver.clGetDeviceInfo, device, name));
  }
  return most;
}

std::string_view NameOf(Kind kind) {
  return kind == Kind::kDevice ? "device"
         : kind == Kind::kMem  ? "memory object"
                               : Info(Info(kind).usual_type).name;
}

const Record* ContextOf(const Record* object) {
  if (object != nullptr && object->type() == objects::Type::kEvent) {
    const timeline::Queue* const queue =
        timeline::QueueOf(object->point.load());
    if (queue != nullptr) object = objects::Known(queue->handle());
  }
  while (object != nullptr && object->type() != objects::Type::kContext) {
    object = object->parent();
  }
  return object;
}

std::string TwoContexts(const Call& call) {
  const Record* first = nullptr;
  for (const auto& [kind, handle] : call.handles) {
    const Record* const object = objects::Known(handle, kind);
    if (ContextOf(object) == nullptr) continue;
    if (first == nullptr) first = object;
    if (ContextOf(object) == ContextOf(first)) continue;
    const auto naming = [](const Record* each) {
      return StrFormat("%s %p is of context %p", Info(each->type()).name,
                       each->key(), ContextOf(each)->key());
    };
    return naming(first) + " but " + naming(object);
  }
  return "";
}

std::string LiveMemory(const Record* context) {
  if (context == nullptr) return "";
  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
  objects::ForEachRecord([&](const Record& each) {
    const objects::State state = each.Load();
    if (state.count != 0 && each.parent() == context &&
        (state.kind == Kind::kMem || state.kind == Kind::kAllocation)) {
      bytes += each.extra().size();
      ++count;
    }
  });
  return StrFormat(
      "%d bytes are live in %d memory objects, and the device has %d", bytes,
      count,
      LimitOf(objects::HandleOf<cl_context>(*context),
              CL_DEVICE_GLOBAL_MEM_SIZE));
}

std::string WhyTooLarge(cl_context context, std::size_t size) {
  const cl_ulong most = LimitOf(context, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  if (size == 0) return "the size is 0";
  if (size <= most || most == 0) return "";
  return StrFormat(
      "%d bytes are more than CL_DEVICE_MAX_MEM_ALLOC_SIZE, %d; %s", size, most,
      LiveMemory(objects::Known(context)));
}

std::string WhyFlagsClash(cl_mem_flags flags, const void* host) {
  const auto count = [&](cl_mem_flags group) {
    return std::popcount(flags & group);
  };
  const int from_host = count(CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR);
  if (count(CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY) > 1) {
    return "the flags have more than one of CL_MEM_READ_WRITE, "
           "CL_MEM_READ_ONLY and CL_MEM_WRITE_ONLY";
  }
  if (count(CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY |
            CL_MEM_HOST_WRITE_ONLY) > 1) {
    return "the flags have more than one that limits the host's access";
  }
  if (from_host > 1 || count(CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) > 1) {
    return "CL_MEM_USE_HOST_PTR goes with no other flag for host memory";
  }
  if ((from_host != 0) == (host != nullptr)) return "";
  return StrFormat(
      "the host pointer is %snull, but the flags have %s CL_MEM_USE_HOST_PTR "
      "%s CL_MEM_COPY_HOST_PTR",
      host ? "not " : "", host ? "neither" : "one of", host ? "nor" : "and");
}

std::string WhyUnset(const Kernel& kernel) {
  std::vector<std::string> unset;
  const Guard guard(locks::checks);
  for (cl_uint i = 0; i < kernel.arguments.size(); ++i) {
    if (!kernel.arguments[i].is_set)
      unset.push_back(kernel.signature->Naming(i));
  }
  if (unset.empty()) return "";
  return StrFormat("%s of kernel \"%s\" %s not set",
                   absl::StrJoin(unset, " and "), kernel.signature->name,
                   unset.size() == 1 ? "is" : "are");
}

std::string WhyNoGroups(cl_kernel kernel, cl_device_id device,
                        const Sizes& global, const Sizes& local) {
  const auto ask = [&]<class T>(T /*type*/, cl_kernel_work_group_info name) {
    return Ask<T>(driver.clGetKernelWorkGroupInfo, kernel, device, name);
  };
  const auto text = [](const auto& sizes) {
    return absl::StrJoin(sizes, " by ");
  };
  const auto required =
      ask(std::array<std::size_t, 3>(), CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  if (required[0] != 0 &&
      (local.empty() ||
       !std::equal(local.begin(), local.end(), required.begin()))) {
    return StrFormat("the kernel requires work-groups of %s, and got %s",
                     text(required), local.empty() ? "none" : text(local));
  }
  const auto longest = AskAll<Sizes>(driver.clGetDeviceInfo, device,
                                     CL_DEVICE_MAX_WORK_ITEM_SIZES);
  const std::size_t most = ask(std::size_t(), CL_KERNEL_WORK_GROUP_SIZE);
  std::size_t items = 1;
  for (const std::size_t size : local) items *= size;
  if (items > most) {
    return StrFormat(
        "a work-group of %s is more than CL_KERNEL_WORK_GROUP_SIZE, %d",
        text(local), most);
  }
  for (std::size_t i = 0; i < local.size(); ++i) {
    if (i < longest.size() && local[i] > longest[i]) {
      return StrFormat(
          "in dimension %d the local size %d is more than "
          "CL_DEVICE_MAX_WORK_ITEM_SIZES, %d",
          i, local[i], longest[i]);
    }
    if (local[i] == 0 || global[i] % local[i] != 0) {
      return StrFormat(
          "in dimension %d the local size %d does not divide the global size "
          "%d",
          i, local[i], global[i]);
    }
  }
  return "";
}

}  // namespace

std::string GeneralCause(const Call& call) {
  if (const auto& list = call.malformed_list) {
    return StrFormat(
        "the length of its list of %ss is %d, but the pointer is %snull",
        NameOf(list->first), list->second, list->second == 0 ? "not " : "");
  }
  switch (call.status()) {
    case CL_INVALID_CONTEXT:
      if (std::string two = TwoContexts(call); !two.empty()) return two;
      break;
    case CL_INVALID_EVENT_WAIT_LIST:
      if (std::ranges::count(call.waits, nullptr) != 0) {
        return "an event in the wait list is null";
      }
      return TwoContexts(call);
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
      return "a command or a user event that it waited for has failed";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      if (!call.cause.empty() || call.handles.empty()) return "";
      return LiveMemory(ContextOf(
          objects::Known(call.handles[0].handle, call.handles[0].kind)));
    default:
      break;
  }
  for (const auto& [kind, handle] : call.handles) {
    if (handle == nullptr && Info(kind).invalid == call.status()) {
      return StrFormat("the %s is null", NameOf(kind));
    }
  }
  return "";
}

std::string WhyOutside(const View& view, std::size_t offset, std::size_t size) {
  const std::size_t whole = view.whole.row;
  if (size == 0) return "the size is 0";
  if (size <= whole && offset <= whole - size) return "";
  return StrFormat(
      "%d bytes from offset %d go past the end of %s %p, which has %d", size,
      offset, Info(view.type).name, view.handle, whole);
}

std::string WhyNoAnswer(std::size_t needed, std::size_t room) {
  return needed > room
             ? StrFormat("the answer has %d bytes, and was given room for %d",
                         needed, room)
             : "";
}

std::string WhyNoFill(std::size_t pattern_size, std::size_t offset,
                      std::size_t size) {
  if (!std::has_single_bit(pattern_size) || pattern_size > sizeof(cl_long16)) {
    return StrFormat("the pattern's size, %d, is no power of two up to 128",
                     pattern_size);
  }
  if (offset % pattern_size == 0 && size % pattern_size == 0) return "";
  return StrFormat(
      "the pattern's size, %d, does not divide both the start %d and the size "
      "%d",
      pattern_size, offset, size);
}

std::string WhyNoBuffer(cl_int status, cl_context context, cl_mem_flags flags,
                        std::size_t size, const void* host) {
  if (status == CL_INVALID_VALUE || status == CL_INVALID_HOST_PTR) {
    return WhyFlagsClash(flags, host);
  }
  return WhyTooLarge(context, size);
}

std::string WhyNoSubBuffer(cl_int status, cl_mem handle, const View& parent,
                           std::size_t origin) {
  if (parent.type != objects::Type::kBuffer) {
    return StrFormat("the parent is itself of type %s", Info(parent.type).name);
  }
  const Record* const context = ContextOf(objects::Known(handle));
  if (status != CL_MISALIGNED_SUB_BUFFER_OFFSET || context == nullptr) {
    return status == CL_INVALID_VALUE
               ? "its flags allow more than its parent's, or name host memory"
               : "";
  }
  return StrFormat(
      "the origin %d is no multiple of CL_DEVICE_MEM_BASE_ADDR_ALIGN, %d bytes",
      origin,
      LimitOf<cl_uint>(objects::HandleOf<cl_context>(*context),
                       CL_DEVICE_MEM_BASE_ADDR_ALIGN) /
          8);
}

std::string WhyNoImage(cl_int status, cl_context context, cl_mem_flags flags,
                       const cl_image_format& format,
                       const cl_image_desc& shape, const void* host) {
  if (CanAsk(context) && !LimitOf<cl_bool>(context, CL_DEVICE_IMAGE_SUPPORT)) {
    return "the device has no images";
  }
  if (shape.image_type < CL_MEM_OBJECT_IMAGE2D ||
      shape.image_type > CL_MEM_OBJECT_IMAGE1D_BUFFER) {
    return StrFormat("%#x is no type of image", shape.image_type);
  }
  if (status == CL_IMAGE_FORMAT_NOT_SUPPORTED ||
      status == CL_INVALID_IMAGE_FORMAT_DESCRIPTOR) {
    return StrFormat(
        "channel order %#x with data type %#x is not among those of "
        "clGetSupportedImageFormats",
        format.image_channel_order, format.image_channel_data_type);
  }
  if (status == CL_INVALID_IMAGE_SIZE ||
      status == CL_INVALID_IMAGE_DESCRIPTOR) {
    const bool is_3d = shape.image_type == CL_MEM_OBJECT_IMAGE3D;
    const auto most = [&](cl_device_info flat, cl_device_info solid) {
      return LimitOf<std::size_t>(context, is_3d ? solid : flat);
    };
    if (host == nullptr && shape.buffer == nullptr &&
        shape.image_row_pitch != 0) {
      return "a row pitch needs a host pointer";
    }
    return StrFormat(
        "the image is %d by %d with a row pitch of %d, and the device allows "
        "from 1 by 1 to %d by %d",
        shape.image_width, shape.image_height, shape.image_row_pitch,
        most(CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_WIDTH),
        most(CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_HEIGHT));
  }
  return WhyFlagsClash(flags, host);
}

std::string WhyNoBuild(cl_int status, cl_program program) {
  constexpr std::size_t kLongest = 300;
  if (status == CL_INVALID_OPERATION) {
    return "the program still has kernels, is being built, or has no source";
  }
  if (status == CL_INVALID_VALUE || status == CL_INVALID_DEVICE) return "";
  std::string first;
  for (cl_device_id device : AskAll<std::vector<cl_device_id>>(
           driver.clGetProgramInfo, program, CL_PROGRAM_DEVICES)) {
    const std::string log = AskAll(driver.clGetProgramBuildInfo, program,
                                   device, CL_PROGRAM_BUILD_LOG);
    for (const absl::string_view line :
         absl::StrSplit(log, '\n', absl::SkipWhitespace())) {
      std::string quote = StrFormat(
          "the build log says \"%s\"",
          std::string(absl::StripAsciiWhitespace(line).substr(0, kLongest)));
      if (absl::StrContains(absl::AsciiStrToLower(line), "error")) return quote;
      if (first.empty()) first = quote;
    }
  }
  return first;
}

std::string WhyNoKernel(cl_int status, cl_program program, const char* name) {
  if (name == nullptr) return "the name is null";
  if (status == CL_INVALID_PROGRAM_EXECUTABLE)
    return "the program is not built";
  if (status != CL_INVALID_KERNEL_NAME || !CanAsk(program)) return "";
  return StrFormat("the program has no kernel \"%s\", only these: %s", name,
                   absl::StrReplaceAll(AskAll(driver.clGetProgramInfo, program,
                                              CL_PROGRAM_KERNEL_NAMES),
                                       {{";", ", "}}));
}

std::string WhyNoArgument(cl_int status, const Signature& signature,
                          cl_uint index, std::size_t size, const void* value) {
  if (index >= signature.parameters.size()) {
    return StrFormat("kernel \"%s\" has %d arguments, so none has index %d",
                     signature.name, signature.parameters.size(), index);
  }
  const Parameter& parameter = signature.parameters[index];
  const std::string which =
      StrFormat("%s of kernel \"%s\"", signature.Naming(index), signature.name);
  if (parameter.space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
    return which + " is local memory, which takes a size above 0 and no value";
  }
  const bool is_value = parameter.space == CL_KERNEL_ARG_ADDRESS_PRIVATE;
  if (status == CL_INVALID_ARG_SIZE) {
    if (parameter.space == 0 || (is_value && parameter.size == 0)) {
      return StrFormat("%s was given %d bytes, which is not the size of %s",
                       which, size, is_value ? parameter.type : "its type");
    }
    return StrFormat("%s was given %d bytes in place of the %d of its %s",
                     which, size, is_value ? parameter.size : sizeof(cl_mem),
                     is_value ? parameter.type : "cl_mem");
  }
  return which + (value == nullptr ? " was given a null pointer"
                                   : " was given no object of its type");
}

std::string WhyNoLaunch(cl_int status, cl_command_queue queue, cl_kernel handle,
                        const Kernel& kernel, cl_uint dimensions,
                        const std::size_t* global, const std::size_t* local) {
  if (status == CL_INVALID_KERNEL_ARGS) return WhyUnset(kernel);
  if (dimensions < 1 || dimensions > 3) {
    return StrFormat("the range has %d dimensions", dimensions);
  }
  if (global == nullptr || std::count(global, global + dimensions, 0) != 0) {
    return "the global size is null or 0";
  }
  const timeline::Queue* const lane = timeline::QueueOf(objects::Known(queue));
  if (lane == nullptr || !CanAsk(handle)) return "";
  if (status == CL_INVALID_PROGRAM_EXECUTABLE) {
    return "the kernel's program is not built for the queue's device";
  }
  const auto needed = Ask<cl_ulong>(driver.clGetKernelWorkGroupInfo, handle,
                                    lane->device(), CL_KERNEL_LOCAL_MEM_SIZE);
  const auto room = Ask<cl_ulong>(driver.clGetDeviceInfo, lane->device(),
                                  CL_DEVICE_LOCAL_MEM_SIZE);
  if (status == CL_OUT_OF_RESOURCES && needed > room) {
    return StrFormat(
        "kernel \"%s\" needs %d bytes of local memory, and "
        "CL_DEVICE_LOCAL_MEM_SIZE is %d",
        kernel.signature->name, needed, room);
  }
  if (status != CL_INVALID_WORK_GROUP_SIZE &&
      status != CL_INVALID_WORK_ITEM_SIZE) {
    return "";
  }
  return WhyNoGroups(handle, lane->device(), {global, global + dimensions},
                     local ? Sizes(local, local + dimensions) : Sizes());
}

void CreateContext(Call& call, const cl_context_properties* properties,
                   cl_uint device_count) {
  WatchNewThreads(call);
  if (!call.ended()) call.Go();
  if (device_count == 0) {
    call.cause = "it was given no device";
  } else if (properties != nullptr && call.status() == CL_INVALID_PROPERTY) {
    call.cause =
        "a key among the properties is unknown to the driver, or is there "
        "twice";
  }
}

void CreateProgramWithSource(Call& call, cl_context /*context*/, cl_uint count,
                             const char** texts) {
  if (count == 0 || texts == nullptr ||
      std::count(texts, texts + count, nullptr) != 0) {
    call.cause = "it was given no text, or a null one";
  }
}

void CreateProgramWithBinary(Call& call) {
  if (!call.Go() && call.status() == CL_INVALID_BINARY) {
    call.cause = "the binary is cut short, or is from another device or driver";
  }
}

void SetEventCallback(Call& call, cl_event /*event*/, cl_int status) {
  if (call.Go() || call.status() != CL_INVALID_VALUE) return;
  call.cause = status < CL_COMPLETE || status > CL_SUBMITTED
                   ? "a callback is for CL_SUBMITTED, CL_RUNNING or CL_COMPLETE"
                   : "the function is null";
}

void CreateQueue(Call& call, cl_context context, cl_device_id device,
                 cl_command_queue_properties properties) {
  if (call.Go() || device == nullptr || !CanAsk(context)) return;
  if (std::ranges::count(DevicesOf(context), device) == 0) {
    call.cause = StrFormat("device %p is not in context %p", device, context);
  } else if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE &
              ~Ask<cl_command_queue_properties>(driver.clGetDeviceInfo, device,
                                                CL_DEVICE_QUEUE_PROPERTIES)) !=
             0) {
    call.cause = "the device has no out-of-order queues";
  }
}

void CreateQueueWithProperties(Call& call, cl_context context,
                               cl_device_id device,
                               const cl_queue_properties* properties) {
  cl_command_queue_properties bits = 0;
  for (; properties != nullptr && properties[0] != 0; properties += 2) {
    // The list may end after it.
    if (properties[0] < CL_QUEUE_CONTEXT) {
      call.cause = StrFormat(
          "%#x is a bit, which must come after the key CL_QUEUE_PROPERTIES",
          properties[0]);
      break;
    }
    if (properties[0] == CL_QUEUE_PROPERTIES) bits = properties[1];
  }
  CreateQueue(call, context, device, bits);
}

void AllocateSvm(Call& call, cl_context context, cl_svm_mem_flags flags,
                 std::size_t size) {
  if (call.Go() || !CanAsk(context)) return;
  const bool is_fine = (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0;
  call.cause =
      (LimitOf(context, CL_DEVICE_SVM_CAPABILITIES) &
       (is_fine ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER
                : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)) == 0
          ? StrFormat("the device has no %sSVM", is_fine ? "fine-grained " : "")
          : WhyTooLarge(context, size);
}

void GetProfilingInfo(Call& call, cl_event event) {
  if (call.Go() || call.status() != CL_PROFILING_INFO_NOT_AVAILABLE) return;
  const Record* const record = objects::Known(event);
  const timeline::Queue* const queue =
      record != nullptr ? timeline::QueueOf(record->point.load()) : nullptr;
  if (queue == nullptr) {
    call.cause = "a user event has no times";
  } else if (queue->IsOpen() && CanAsk(queue->handle())) {
    call.cause = (Ask<cl_command_queue_properties>(driver.clGetCommandQueueInfo,
                                                   queue->handle(),
                                                   CL_QUEUE_PROPERTIES) &
                  CL_QUEUE_PROFILING_ENABLE) == 0
                     ? "its queue was made without CL_QUEUE_PROFILING_ENABLE"
                     : "the command is not complete";
  }
}

}  // namespace clguard::checks
