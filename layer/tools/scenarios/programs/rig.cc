#include "layer/tools/scenarios/programs/rig.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/protocol.h"

namespace clguard::scenarios {
namespace {

// Xorshift never yields 0, which a compiler cannot know, so the loop stays.
const char* source = R"(
kernel void fill(global int* out, int value) { out[get_global_id(0)] = value; }

kernel void slow_fill(global int* out, int value, int rounds) {
  uint x = (uint)get_global_id(0) + 1;
  for (int i = 0; i < rounds; ++i) {
    x ^= x << 13;
    x ^= x >> 17;
    x ^= x << 5;
  }
  out[get_global_id(0)] = x == 0 ? 0 : value;
}

kernel void add_one(global int* data) { data[get_global_id(0)] += 1; }
)";

constexpr cl_int kFillValue = 7;

constexpr const char* kNoCompiler = "the device has no compiler";
std::atomic<bool> lacks_compiler = false;

bool HasCompiler(cl_device_id device) {
  cl_bool has_one = CL_TRUE;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_COMPILER_AVAILABLE, sizeof has_one,
                        &has_one, nullptr));
  // PoCL claims one in any case, and tells the truth in its version.
  cl_platform_id platform = nullptr;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform,
                        nullptr));
  char version[1024] = "";
  CHECK(clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version,
                          version, nullptr));
  return has_one != CL_FALSE && std::strstr(version, "without LLVM") == nullptr;
}

void CL_CALLBACK PassTime(void* microseconds) {
  SleepFor(*static_cast<cl_int*>(microseconds) / 1000);
}

cl_int LaunchStandIn(cl_command_queue queue, Kernel kernel, cl_event gate,
                     cl_event* event) {
  const cl_uint waits = gate != nullptr ? 1 : 0;
  const cl_event* const list = gate != nullptr ? &gate : nullptr;
  if (kernel.rounds != 0) {
    const cl_int status = clEnqueueNativeKernel(
        queue, PassTime, &kernel.rounds, sizeof kernel.rounds, 0, nullptr,
        nullptr, waits, list, nullptr);
    if (status == CL_INVALID_OPERATION) Unsupported(kNoCompiler);
    if (status != CL_SUCCESS) return status;
  }
  return clEnqueueFillBuffer(queue, kernel.out, &kernel.value,
                             sizeof kernel.value, 0, kBytes, waits, list,
                             event);
}

double TimeSlowFill(const Rig& timed, cl_int rounds) {
  SetArgument(timed.slow_fill, 2, rounds);
  const double start = NowInMilliseconds();
  CHECK(timed.Launch(timed.slow_fill));
  CHECK(clFinish(timed.queue));
  return NowInMilliseconds() - start;
}

bool Holds(const cl_int* items, cl_int value) {
  return std::all_of(items, items + kItems,
                     [value](cl_int item) { return item == value; });
}

bool Computes(const Rig& tried) {
  cl_int items[kItems] = {};
  tried.EnqueueFill(kFillValue);
  CHECK(clEnqueueReadBuffer(tried.queue, tried.buffer, CL_TRUE, 0, kBytes,
                            items, 0, nullptr, nullptr));
  return Holds(items, kFillValue);
}

}  // namespace

constinit Rig rig;

void CheckCall(cl_int error, const char* call) {
  if (error == CL_SUCCESS) return;
  if (lacks_compiler &&
      (error == CL_INVALID_PROGRAM || error == CL_COMPILER_NOT_AVAILABLE ||
       error == CL_BUILD_PROGRAM_FAILURE)) {
    Unsupported(kNoCompiler);
  }
  char reason[256];
  std::snprintf(reason, sizeof reason, "error %d from %s", error, call);
  Fail(reason);
}

std::vector<cl_platform_id> Platforms() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) CHECK(clGetPlatformIDs(count, platforms.data(), nullptr));
  return platforms;
}

std::vector<cl_device_id> Devices(cl_platform_id platform) {
  cl_uint count = 0;
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) !=
          CL_SUCCESS ||
      count == 0) {
    return {};
  }
  std::vector<cl_device_id> devices(count);
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(),
                       nullptr));
  return devices;
}

cl_device_id SelectedDevice() {
  unsigned platform = 0;
  unsigned device = 0;
  if (const char* choice = std::getenv(kDeviceVariable)) {
    Expect(std::sscanf(choice, "%u:%u", &platform, &device) == 2,
           "CLSCENARIO_DEVICE must be two indices, such as 0:1");
  }
  const std::vector<cl_platform_id> platforms = Platforms();
  Expect(platform < platforms.size(), "there is no such platform");
  const std::vector<cl_device_id> devices = Devices(platforms[platform]);
  Expect(device < devices.size(), "there is no such device");
  return devices[device];
}

int VersionOf(cl_device_id device) {
  char text[1024] = "";
  CHECK(clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof text, text, nullptr));
  int major = 0;
  int minor = 0;
  Expect(std::sscanf(text, "OpenCL %d.%d", &major, &minor) == 2,
         "CL_DEVICE_VERSION is malformed");
  return major * 100 + minor * 10;
}

bool CanPartition(cl_device_id device) {
  // Ask first: rusticl has no clCreateSubDevices for the loader to jump to.
  if (VersionOf(device) < 120) return false;
  cl_device_partition_property ways[16] = {};
  CHECK(clGetDeviceInfo(device, CL_DEVICE_PARTITION_PROPERTIES, sizeof ways,
                        ways, nullptr));
  if (std::ranges::count(ways, CL_DEVICE_PARTITION_EQUALLY) == 0) return false;
  cl_uint most = 0;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_PARTITION_MAX_SUB_DEVICES,
                        sizeof most, &most, nullptr));
  return most > 1;
}

cl_device_id NewSubDevice() {
  cl_device_id root = SelectedDevice();
  if (!CanPartition(root)) Unsupported("the device cannot be partitioned");
  cl_uint units = 0;
  cl_uint most = 0;
  CHECK(clGetDeviceInfo(root, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units,
                        nullptr));
  CHECK(clGetDeviceInfo(root, CL_DEVICE_PARTITION_MAX_SUB_DEVICES, sizeof most,
                        &most, nullptr));
  const cl_device_partition_property equally[] = {
      CL_DEVICE_PARTITION_EQUALLY,
      static_cast<cl_device_partition_property>((units + most - 1) / most), 0};
  cl_uint count = 0;
  CHECK(clCreateSubDevices(root, equally, 0, nullptr, &count));
  Expect(count != 0, "the device advertises a partition that has no parts");
  std::vector<cl_device_id> parts(count);
  CHECK(clCreateSubDevices(root, equally, count, parts.data(), nullptr));
  for (cl_uint i = 1; i < count; ++i) CHECK(clReleaseDevice(parts[i]));
  return parts[0];
}

void DisableKernelCaches() {
  SetVariable("POCL_KERNEL_CACHE", "0");
  SetVariable("MESA_SHADER_CACHE_DISABLE", "true");
}

Kernel::operator cl_kernel() const {
  if (lacks_compiler) Unsupported(kNoCompiler);
  return handle;
}

void SetArgument(Kernel& kernel, cl_uint index, cl_mem buffer) {
  if (!lacks_compiler) return SetArgument(kernel.handle, index, buffer);
  kernel.out = buffer;
}

void SetArgument(Kernel& kernel, cl_uint index, cl_int value) {
  if (!lacks_compiler) return SetArgument(kernel.handle, index, value);
  (index == 1 ? kernel.value : kernel.rounds) = value;
}

void SetArgument(cl_kernel kernel, cl_uint index, cl_mem buffer) {
  CHECK(clSetKernelArg(kernel, index, sizeof buffer, &buffer));
}

void SetArgument(cl_kernel kernel, cl_uint index, cl_int value) {
  CHECK(clSetKernelArg(kernel, index, sizeof value, &value));
}

bool IgnoringResults() {
  const char* value = std::getenv(kIgnoreResultsVariable);
  return value != nullptr && *value != '\0';
}

bool AllEqual(const cl_int* items, cl_int value) {
  return Holds(items, value) || IgnoringResults();
}

void OnComplete(cl_event event, EventCallback callback, void* data) {
  CHECK(clSetEventCallback(event, CL_COMPLETE, callback, data));
  CHECK(clReleaseEvent(event));
}

void CL_CALLBACK SayCallbackRan(cl_event, cl_int status, void*) {
  Say(status == CL_COMPLETE ? "callback ran" : "the command was aborted");
}

void Rig::Create(cl_device_id chosen) {
  device = chosen;
  if (context == nullptr) {
    context = CREATE(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  }
  queue = NewQueue();
  if (HasCompiler(device)) {
    program = NewBuiltProgram();
    fill = CREATE(clCreateKernel, program, "fill");
    slow_fill = CREATE(clCreateKernel, program, "slow_fill");
  } else {
    lacks_compiler = true;
  }
  buffer = NewBuffer();
  SetArgument(fill, 0, buffer);
  SetArgument(fill, 1, kFillValue);
  SetArgument(slow_fill, 0, buffer);
  SetArgument(slow_fill, 1, kSlowValue);
}

void Rig::Open(cl_device_id chosen) {
  Create(chosen);
  Compute();
}

void Rig::Release() const {
  ReleaseChildren();
  CHECK(clReleaseContext(context));
}

void Rig::ReleaseChildren() const {
  if (!lacks_compiler) {
    CHECK(clReleaseKernel(fill));
    CHECK(clReleaseKernel(slow_fill));
    CHECK(clReleaseProgram(program));
  }
  CHECK(clReleaseMemObject(buffer));
  CHECK(clReleaseCommandQueue(queue));
}

cl_command_queue Rig::NewQueue() const {
  return CREATE(clCreateCommandQueue, context, device,
                CL_QUEUE_PROFILING_ENABLE);
}

cl_mem Rig::NewBuffer() const {
  return CREATE(clCreateBuffer, context, CL_MEM_READ_WRITE, kBytes, nullptr);
}

cl_program Rig::NewProgram() const {
  if (lacks_compiler) Unsupported(kNoCompiler);
  return CREATE(clCreateProgramWithSource, context, 1, &source, nullptr);
}

cl_program Rig::NewBuiltProgram() const {
  cl_program built = NewProgram();
  CHECK(clBuildProgram(built, 1, &device, "", nullptr, nullptr));
  return built;
}

cl_event Rig::NewUserEvent() const {
  return CREATE(clCreateUserEvent, context);
}

cl_sampler Rig::NewSampler() const {
  cl_bool images = CL_FALSE;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_IMAGE_SUPPORT, sizeof images, &images,
                        nullptr));
  if (images == CL_FALSE) Unsupported("the device has no samplers");
  return CREATE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_CLAMP,
                CL_FILTER_NEAREST);
}

void* Rig::NewSvm(std::size_t bytes) const {
  cl_device_svm_capabilities svm = 0;
  if (VersionOf(device) >= 200) {
    CHECK(clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm,
                          nullptr));
  }
  if (svm == 0) Unsupported("the device has no SVM");
  void* memory = clSVMAlloc(context, CL_MEM_READ_WRITE, bytes, 0);
  Expect(memory != nullptr, "clSVMAlloc failed");
  return memory;
}

cl_int Rig::Launch(const Kernel& kernel, cl_event gate, cl_event* event) const {
  if (lacks_compiler) return LaunchStandIn(queue, kernel, gate, event);
  return clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &kItems, nullptr,
                                gate != nullptr ? 1 : 0,
                                gate != nullptr ? &gate : nullptr, event);
}

void Rig::EnqueueFill(cl_int value, cl_event gate, cl_event* event) const {
  SetArgument(fill, 0, buffer);
  SetArgument(fill, 1, value);
  CHECK(Launch(fill, gate, event));
}

void Rig::Calibrate() {
  if (most_rounds != 0) return;
  if (IgnoringResults() && !Computes(*this)) {
    most_rounds = 1;
    return;
  }
  TimeSlowFill(*this, 1);  // The first launch may compile.
  constexpr cl_int kLimit = 1 << 28;
  constexpr double kMeasurable = 5;
  cl_int rounds = 1;
  double elapsed = 0;
  while (elapsed < kMeasurable && rounds < kLimit) {
    rounds *= 4;
    elapsed = TimeSlowFill(*this, rounds);
    // One long time may be the scheduler's doing.
    for (int again = 0; again < 2 && elapsed >= kMeasurable; ++again) {
      elapsed = std::min(elapsed, TimeSlowFill(*this, rounds));
    }
  }
  // llvmpipe cuts every loop short. There, only more launches take longer.
  const bool cut_short = elapsed < kMeasurable;
  most_rounds = cut_short ? rounds : std::numeric_limits<cl_int>::max();
  rounds_per_millisecond = rounds / std::max(elapsed, 0.1);
  Compute();  // Leaves no kSlowValue in the buffer.
}

cl_event Rig::EnqueueSlow(int milliseconds) {
  Calibrate();
  const double rounds = rounds_per_millisecond * milliseconds;
  const int launches =
      std::clamp(static_cast<int>(std::ceil(rounds / most_rounds)), 1, 5000);
  SetArgument(
      slow_fill, 2,
      static_cast<cl_int>(std::min<double>(rounds / launches, most_rounds)));
  for (int i = 1; i < launches; ++i) CHECK(Launch(slow_fill));
  cl_event last = nullptr;
  CHECK(Launch(slow_fill, nullptr, &last));
  return last;
}

void Rig::Flush() const { CHECK(clFlush(queue)); }

void Rig::ExpectFilled(cl_mem target, cl_int value) const {
  cl_int items[kItems] = {};
  CHECK(clEnqueueReadBuffer(queue, target, CL_TRUE, 0, kBytes, items, 0,
                            nullptr, nullptr));
  Expect(AllEqual(items, value), "a buffer holds the wrong values");
}

void Rig::Compute() const {
  for (const cl_int value : {kFillValue + 1, kFillValue}) {
    EnqueueFill(value);
    ExpectFilled(buffer, value);
  }
}

void Rig::TryToCompute() const {
  Launch(fill);
  clFinish(queue);
}

void LateRelease() {
  rig.Release();
  Say("released");
}

void LateFinish() {
  CHECK(rig.Launch(rig.fill));
  CHECK(clFinish(rig.queue));
  Say("finished");
}

void LateRead() {
  rig.ExpectFilled(rig.buffer, kFillValue);
  Say("read");
}

void LateBuild() {
  cl_program program = rig.NewProgram();
  // The option makes it a build that this process has not done before.
  CHECK(clBuildProgram(program, 1, &rig.device, "-DLATE", nullptr, nullptr));
  CHECK(clReleaseProgram(program));
  Say("built");
}

}  // namespace clguard::scenarios
