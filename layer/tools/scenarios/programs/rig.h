// The OpenCL objects that most scenarios start from, and the steps that they
// share. A failed call ends the scenario as a wrong result.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_RIG_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_RIG_H_

#include <CL/cl.h>

#include <cstddef>
#include <vector>

#include "layer/tools/scenarios/programs/scenario.h"

namespace clguard::scenarios {

void CheckCall(cl_int error, const char* call);
#define CHECK(call) ::clguard::scenarios::CheckCall(call, #call)

// Calls a function whose last parameter is `errcode_ret`.
#define CREATE(function, ...)                          \
  [&] {                                                \
    cl_int error = CL_SUCCESS;                         \
    auto created = function(__VA_ARGS__, &error);      \
    ::clguard::scenarios::CheckCall(error, #function); \
    return created;                                    \
  }()

// Every buffer holds this many ints, and every launch has as many work-items.
inline constexpr std::size_t kItems = 16;
inline constexpr std::size_t kBytes = kItems * sizeof(cl_int);

// Freeing this much unmaps it, which makes a late write a crash.
inline constexpr std::size_t kLargeBytes = std::size_t{33} << 20;

// What slow work writes.
inline constexpr cl_int kSlowValue = 42;

std::vector<cl_platform_id> Platforms();
std::vector<cl_device_id> Devices(cl_platform_id platform);
cl_device_id SelectedDevice();

// Such as 120 for OpenCL 1.2.
int VersionOf(cl_device_id device);

bool CanPartition(cl_device_id device);

// The first of the selected device's smallest parts. The others are released.
cl_device_id NewSubDevice();

// Makes the drivers that we know compile rather than read their caches. Call
// it before the first OpenCL call.
void DisableKernelCaches();

// One of a rig's own. On a device with no compiler, other commands stand in for
// its launches, and a scenario that needs the kernel itself is unsupported.
struct Kernel {
  Kernel() = default;
  Kernel(cl_kernel kernel) : handle(kernel) {}  // NOLINT(*-constructor)
  operator cl_kernel() const;                   // NOLINT(*-constructor)

  cl_kernel handle = nullptr;
  // The arguments, if there is no handle. A round lasts a microsecond.
  cl_mem out = nullptr;
  cl_int value = 0, rounds = 0;
};

void SetArgument(Kernel& kernel, cl_uint index, cl_mem buffer);
void SetArgument(Kernel& kernel, cl_uint index, cl_int value);
void SetArgument(cl_kernel kernel, cl_uint index, cl_mem buffer);
void SetArgument(cl_kernel kernel, cl_uint index, cl_int value);

// Whether nothing may be expected of what the device computes or measures.
bool IgnoringResults();

// Reads kItems items. Always true if results are ignored.
bool AllEqual(const cl_int* items, cl_int value);

using EventCallback = void(CL_CALLBACK*)(cl_event, cl_int, void*);

// Sets the callback and releases the event, as callers commonly do.
void OnComplete(cl_event event, EventCallback callback, void* data = nullptr);
void CL_CALLBACK SayCallbackRan(cl_event event, cl_int status, void* data);

// It has no destructor: a scenario releases what it means to, when it means to.
struct Rig {
  // Creates the objects, but for a context that is set, and launches nothing.
  void Create(cl_device_id chosen = SelectedDevice());
  // Create, then Compute.
  void Open(cl_device_id chosen = SelectedDevice());
  void Release() const;
  void ReleaseChildren() const;  // All but the context.

  [[nodiscard]] cl_command_queue NewQueue() const;
  [[nodiscard]] cl_mem NewBuffer() const;
  [[nodiscard]] cl_program NewProgram() const;  // Not built.
  [[nodiscard]] cl_program NewBuiltProgram() const;
  [[nodiscard]] cl_event NewUserEvent() const;
  [[nodiscard]] cl_sampler NewSampler() const;
  [[nodiscard]] void* NewSvm(std::size_t bytes) const;

  // Enqueues a kernel with the arguments that it has. Returns the call's
  // result.
  cl_int Launch(const Kernel& kernel, cl_event gate = nullptr,
                cl_event* event = nullptr) const;

  // Enqueues filling `buffer`.
  void EnqueueFill(cl_int value, cl_event gate = nullptr,
                   cl_event* event = nullptr) const;

  // Enqueues about `milliseconds` of work that fills slow_fill's first argument
  // with kSlowValue, and returns the event that ends it. That argument starts
  // as `buffer`. Nothing is flushed: Oclgrind runs work inside the flush.
  cl_event EnqueueSlow(int milliseconds = 100);

  // Times slow_fill, if that has not been done. An interpreter and a GPU are
  // far apart. On a device that computes nothing, slow work is one launch.
  void Calibrate();

  void Flush() const;
  void ExpectFilled(cl_mem target, cl_int value) const;

  // Fills `buffer` and checks it.
  void Compute() const;

  // Enqueues and waits, for a thread that exit overtakes: a call may fail.
  void TryToCompute() const;

  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  cl_program program = nullptr;  // Null if the device has no compiler.
  // Arguments are state of the driver's, so a const rig may set them.
  mutable Kernel fill, slow_fill;
  cl_mem buffer = nullptr;
  double rounds_per_millisecond = 0;
  cl_int most_rounds = 0;  // In one launch.
};

// Each program and each library has its own.
extern Rig rig;

// What a destructor does with `rig`. Each says so when it is done.
void LateRelease();
void LateFinish();
void LateRead();
void LateBuild();

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_RIG_H_
