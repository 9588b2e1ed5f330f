#include "layer/objects/drivers.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "layer/platform/os/lock.h"
#include "layer/platform/os/process.h"

namespace clguard::objects {
namespace {

constexpr std::size_t kMostDrivers = 256;

// Filled while a loader starts the layer. Never reallocated.
std::vector<Driver>& DriverList() {
  static auto* const drivers = [] {
    auto* made = new std::vector<Driver>(1);
    made->reserve(kMostDrivers);
    return made;
  }();
  return *drivers;
}

std::string PlatformText(
    cl_platform_id platform, cl_platform_info name,
    decltype(next.clGetPlatformInfo) get_info = next.clGetPlatformInfo) {
  std::size_t size = 0;
  if (get_info(platform, name, 0, nullptr, &size) != CL_SUCCESS) {
    return "";
  }
  std::string text(size, '\0');
  get_info(platform, name, size, text.data(), nullptr);
  return text.c_str();
}

int ParseVersion(const std::string& text) {
  int major = 1;
  int minor = 0;
  std::sscanf(text.c_str(), "OpenCL %2d.%1d", &major, &minor);
  return major * 100 + minor * 10;
}

Driver Describe(cl_platform_id platform, bool is_driver) {
  Driver driver;
  driver.platform = platform;
  driver.name = PlatformText(platform, CL_PLATFORM_NAME);
  driver.version_text = PlatformText(platform, CL_PLATFORM_VERSION);
  if (is_driver) {
    platform::ReadMemory(platform, &driver.table, sizeof driver.table);
    driver.code = reinterpret_cast<platform::Address>(next.clGetPlatformInfo);
  } else if ((driver.table = *reinterpret_cast<cl_icd_dispatch**>(platform))) {
    driver.code =
        reinterpret_cast<platform::Address>(driver.table->clGetPlatformInfo);
    // With cl_khr_icd 2.0 the table may hold nothing but tags.
    if (driver.code == 0) {
      driver.code = reinterpret_cast<platform::Address>(driver.table);
    }
  }
  // A loader's table can be older than the driver's.
  const int loader_version = next.clEnqueueMarkerWithWaitList ? 999
                             : next.clSetUserEventStatus      ? 110
                                                              : 100;
  driver.version = std::min(ParseVersion(driver.version_text), loader_version);

  const auto* row =
      std::ranges::find(kTraitsTable, driver.name, &TraitsRow::platform);
  if (row != std::end(kTraitsTable)) static_cast<Traits&>(driver) = row->traits;
  return driver;
}

// Calls a function that has no slot in the table.
template <class Result = cl_int, class... Args>
Result CallExtension(const Reference& object, const char* name, Args... args) {
  const Driver& driver = DriverAt(object.driver);
  void* const function =
      driver.version >= 120 && own.clGetExtensionFunctionAddressForPlatform
          ? own.clGetExtensionFunctionAddressForPlatform(driver.platform, name)
          : own.clGetExtensionFunctionAddress(name);
  if (function == nullptr) return static_cast<Result>(CL_INVALID_OPERATION);
  return reinterpret_cast<Result(CL_API_CALL*)(Args...)>(function)(args...);
}

template <class T>
T As(const Reference& object) {
  return static_cast<T>(object.handle);
}

cl_int FreeAllocation(const Reference& object) {
  auto* const context = HandleOf<cl_context>(*object.parent);
  if (object.type == Type::kUsm) {
    return CallExtension(object, "clMemFreeINTEL", context, object.handle);
  }
  if (object.extension_family) {
    CallExtension<void>(object, "clSVMFreeARM", context, object.handle);
  } else {
    own.clSVMFree(context, object.handle);
  }
  return CL_SUCCESS;
}

enum class Direction : bool { kRetain, kRelease };

template <Direction kDirection>
cl_int ChangeCount(const Reference& object) {
  const auto pick = [](auto retain, auto release) {
    return kDirection == Direction::kRetain ? retain : release;
  };
  switch (Info(object.type).kind) {
    case Kind::kDevice:
      return (object.extension_family
                  ? pick(own.clRetainDeviceEXT, own.clReleaseDeviceEXT)
                  : pick(own.clRetainDevice, own.clReleaseDevice))(
          As<cl_device_id>(object));
    case Kind::kContext:
      return pick(own.clRetainContext,
                  own.clReleaseContext)(As<cl_context>(object));
    case Kind::kQueue:
      return pick(own.clRetainCommandQueue,
                  own.clReleaseCommandQueue)(As<cl_command_queue>(object));
    case Kind::kMem:
      return pick(own.clRetainMemObject,
                  own.clReleaseMemObject)(As<cl_mem>(object));
    case Kind::kSampler:
      return pick(own.clRetainSampler,
                  own.clReleaseSampler)(As<cl_sampler>(object));
    case Kind::kProgram:
      return pick(own.clRetainProgram,
                  own.clReleaseProgram)(As<cl_program>(object));
    case Kind::kKernel:
      return pick(own.clRetainKernel,
                  own.clReleaseKernel)(As<cl_kernel>(object));
    case Kind::kEvent:
      return pick(own.clRetainEvent, own.clReleaseEvent)(As<cl_event>(object));
    case Kind::kCommandBuffer:
      return CallExtension(
          object, pick("clRetainCommandBufferKHR", "clReleaseCommandBufferKHR"),
          As<CommandBuffer>(object));
    case Kind::kSemaphore:
      return CallExtension(
          object, pick("clRetainSemaphoreKHR", "clReleaseSemaphoreKHR"),
          As<Semaphore>(object));
    case Kind::kAccelerator:
      return CallExtension(
          object, pick("clRetainAcceleratorINTEL", "clReleaseAcceleratorINTEL"),
          As<Accelerator>(object));
    case Kind::kAllocation:
      if (kDirection == Direction::kRelease) return FreeAllocation(object);
  }
  return CL_INVALID_OPERATION;
}

}  // namespace

int VersionOf(decltype(cl_icd_dispatch::clGetPlatformInfo) get_info,
              cl_platform_id platform) {
  return ParseVersion(PlatformText(platform, CL_PLATFORM_VERSION, get_info));
}

void DiscoverDrivers(std::span<const cl_platform_id> more, bool is_driver) {
  cl_uint count = 0;
  if (own.clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) count = 0;
  std::vector<cl_platform_id> platforms(count);
  if (count != 0) own.clGetPlatformIDs(count, platforms.data(), nullptr);
  platforms.insert(platforms.end(), more.begin(), more.end());
  for (cl_platform_id platform : platforms) {
    if (DriverIndex(platform) == 0 && DriverList().size() < kMostDrivers) {
      DriverList().push_back(Describe(platform, is_driver));
    }
  }
}

std::span<const Driver> Drivers() { return std::span(DriverList()).subspan(1); }

bool AnyDriver(bool Traits::*trait) {
  return std::any_of(DriverList().begin(), DriverList().end(),
                     [&](const Driver& driver) { return driver.*trait; });
}

const Driver& DriverAt(std::uint8_t index) { return DriverList()[index]; }

std::uint8_t DriverIndex(cl_platform_id platform) {
  for (std::size_t i = 1; i < DriverList().size(); ++i) {
    if (DriverList()[i].platform == platform)
      return static_cast<std::uint8_t>(i);
  }
  return 0;
}

cl_int DriverRetain(const Reference& object) {
  return ChangeCount<Direction::kRetain>(object);
}

cl_int DriverRelease(const Reference& object) {
  platform::AssertNoLockHeld();
  return ChangeCount<Direction::kRelease>(object);
}

cl_uint DriverCount(const Reference& object) {
  switch (Info(object.type).kind) {
    case Kind::kDevice:
      return Query<cl_uint>(own.clGetDeviceInfo, As<cl_device_id>(object),
                            object.extension_family
                                ? CL_DEVICE_REFERENCE_COUNT_EXT
                                : CL_DEVICE_REFERENCE_COUNT);
    case Kind::kQueue:
      return Query<cl_uint>(own.clGetCommandQueueInfo,
                            As<cl_command_queue>(object),
                            CL_QUEUE_REFERENCE_COUNT);
    case Kind::kMem:
      return Query<cl_uint>(own.clGetMemObjectInfo, As<cl_mem>(object),
                            CL_MEM_REFERENCE_COUNT);
    case Kind::kSampler:
      return Query<cl_uint>(own.clGetSamplerInfo, As<cl_sampler>(object),
                            CL_SAMPLER_REFERENCE_COUNT);
    case Kind::kProgram:
      return Query<cl_uint>(own.clGetProgramInfo, As<cl_program>(object),
                            CL_PROGRAM_REFERENCE_COUNT);
    default:
      return 0;
  }
}

cl_event EnqueueMarker(cl_command_queue queue, const Driver& driver) {
  cl_event marker = nullptr;
  const cl_int result =
      driver.version >= 120
          ? own.clEnqueueMarkerWithWaitList(queue, 0, nullptr, &marker)
          : own.clEnqueueMarker(queue, &marker);
  return result == CL_SUCCESS ? marker : nullptr;
}

cl_int EventStatus(cl_event event) {
  cl_int status = CL_COMPLETE;
  const cl_int result =
      own.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                         sizeof status, &status, nullptr);
  return result == CL_SUCCESS ? status : result;
}

}  // namespace clguard::objects
