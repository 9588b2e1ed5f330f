// Programs that only Windows can run. test_windows.py says what each must do.

#include <CL/cl_icd.h>
#include <fcntl.h>
#include <io.h>
#include <shellapi.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "clguard/clguard.h"
#include "layer/platform/os/windows/win32.h"
#include "layer/tools/scenarios/modules/modules.h"
#include "layer/tools/scenarios/programs/rig.h"
#include "tests/windows/late.h"

// The layer is not linked: it is to be loaded when, and where, a test says.
#define CLGUARD(name) MODULE_FUNCTION(layer, clguard_##name)

namespace clguard::scenarios {
namespace {

void* layer = nullptr;

void Tell(const char* what, std::int64_t number) {
  Say((what + (' ' + std::to_string(number))).c_str());
}

void Open() {
  rig.Open();
  layer = GetModuleHandleW(L"clguard.dll");
}

void StartWork() {
  OnComplete(rig.EnqueueSlow(300), SayCallbackRan);
  rig.Flush();
}

void LeaveWorkAndALateRelease() {
  Open();
  ReleaseAtDetach(rig.buffer, [](cl_int status) { Tell("release", status); });
  StartWork();
}

void EndThrough(const char* library, const char* function) {
  reinterpret_cast<decltype(&ExitProcess)>(
      FindSymbol(GetModuleHandleA(library), function))(0);
}

SCENARIO("return") { LeaveWorkAndALateRelease(); }

SCENARIO("exit-on-thread") {
  LeaveWorkAndALateRelease();
  InBackground([] { std::exit(0); });
  SleepForEver();
}

SCENARIO("ExitProcess") {
  LeaveWorkAndALateRelease();
  ExitProcess(0);
}

SCENARIO("ExitProcess-by-address") {
  LeaveWorkAndALateRelease();
  EndThrough("kernel32", "ExitProcess");
}

// No hook sees this, and it kills threads that are inside the layer.
SCENARIO("unseen-exit") {
  Open();
  ReleaseAtDetach(rig.buffer, [](cl_int status) { Tell("release", status); });
  for (int i = 0; i < 3; ++i) {
    InBackground([] {
      while (true) CLGUARD(live_count)(nullptr);
    });
  }
  SleepFor(50);
  EndThrough("ntdll", "RtlExitUserProcess");
}

// Prints what each call gives.
SCENARIO("late-calls") {
  Open();
  RunAtDetach([] {
    Tell("finish", clFinish(rig.queue));
    cl_int status = CL_SUCCESS;
    cl_mem made = clCreateBuffer(rig.context, 0, 1, nullptr, &status);
    Tell("create", status);
    Tell("release", clReleaseMemObject(made));
    Tell("retain", clRetainMemObject(rig.buffer));
    cl_uint count = 0;
    CHECK(clGetMemObjectInfo(rig.buffer, CL_MEM_REFERENCE_COUNT, sizeof count,
                             &count, nullptr));
    Tell("count", count);
    Tell("drain", CLGUARD(drain)());
    Say(CLGUARD(last_error)());
  });
}

SCENARIO("late-command") {
  Open();
  static cl_command_queue idle = rig.NewQueue();
  static cl_event unset = rig.NewUserEvent();
  RunAtDetach([] {
    cl_event event = nullptr;
    Tell("enqueue", rig.Launch(rig.fill, nullptr, &event));
    Tell("wait", clWaitForEvents(1, &event));
    Tell("finish", clFinish(rig.queue));
    Tell("another queue", clFinish(idle));
    Tell("user event", clWaitForEvents(1, &unset));
  });
}

SCENARIO("late-unmap-with-event") {
  Open();
  static void* mapped =
      CREATE(clEnqueueMapBuffer, rig.queue, rig.buffer, CL_TRUE, CL_MAP_WRITE,
             0, kBytes, 0, nullptr, nullptr);
  *static_cast<cl_int*>(mapped) = 5;
  RunAtDetach([] {
    cl_event event = nullptr;
    CHECK(clEnqueueUnmapMemObject(rig.queue, rig.buffer, mapped, 0, nullptr,
                                  &event));
    Tell("wait", clWaitForEvents(1, &event));
    CHECK(clReleaseEvent(event));
    cl_int first = 0;
    Tell("read",
         clEnqueueReadBuffer(rig.queue, rig.buffer, CL_TRUE, 0, sizeof first,
                             &first, 0, nullptr, nullptr));
    Tell("value", first);
  });
}

SCENARIO("late-destructor-callback") {
  Open();
  cl_mem buffer = rig.NewBuffer();
  CHECK(clSetMemObjectDestructorCallback(
      buffer, [](cl_mem, void*) { Say("destroyed"); }, nullptr));
  ReleaseAtDetach(buffer, [](cl_int status) { Tell("release", status); });
}

SCENARIO("late-double-release") {
  Open();
  RunAtDetach([] { CHECK(clReleaseMemObject(rig.buffer)); });
  ReleaseAtDetach(rig.buffer, [](cl_int status) { Tell("release", status); });
}

[[gnu::noinline]] void LeakABuffer() { std::ignore = rig.NewBuffer(); }

SCENARIO("one-leak") {
  Open();
  LeakABuffer();
  RunAtDetach(LateRelease);
}

// If the DLL were detached before the real shutdown, this would hang.
SCENARIO("late-join-under-lock") {
  Open();
  static CRITICAL_SECTION lock;
  static std::atomic<int> locked = 0;
  InitializeCriticalSection(&lock);
  static auto* const worker = new std::thread([] {
    EnterCriticalSection(&lock);
    ++locked;
    SleepForEver();
  });
  Expect(Reaches(locked, 1), "the worker did not start");
  RunAtDetach([] {
    EnterCriticalSection(&lock);
    worker->join();
    LateRelease();
  });
}

void UnderLoaderLock(Action action) {
  void* const plugin = LoadModule("late");
  MODULE_FUNCTION(plugin, RunAtDetach)(action);
  UnloadModule(plugin);
}

SCENARIO("drain-under-loader-lock") {
  Open();
  StartWork();
  UnderLoaderLock([] {
    Tell("drain", CLGUARD(drain)());
    Say(CLGUARD(last_error)());
  });
}

SCENARIO("exit-under-loader-lock") {
  Open();
  clReleaseEvent(rig.EnqueueSlow(60'000));
  rig.Flush();
  UnderLoaderLock([] { ExitProcess(9); });
}

SCENARIO("read-into-returned-frame") {
  Open();
  clReleaseEvent(rig.EnqueueSlow(60'000));
  cl_int local[1024];
  CHECK(clEnqueueReadBuffer(rig.queue, rig.buffer, CL_FALSE, 0, kBytes, local,
                            0, nullptr, nullptr));
  rig.Flush();
}

DWORD HandleCount() {
  // Wine's GetProcessHandleCount is a stub. Handles are multiples of four.
  DWORD count = 0;
  for (std::uintptr_t handle = 4; handle < 4096; handle += 4) {
    DWORD flags = 0;
    if (GetHandleInformation(reinterpret_cast<HANDLE>(handle), &flags)) ++count;
  }
  return count;
}

SCENARIO("threads-come-and-go") {
  Open();
  const DWORD before = HandleCount();
  for (int i = 0; i < 100; ++i) {
    std::thread([] { CHECK(clFinish(rig.queue)); }).join();
  }
  Expect(HandleCount() < before + 20, "each thread left a handle");
  Say("steady");
}

void ReleaseTwice() {
  cl_mem buffer = rig.NewBuffer();
  CHECK(clReleaseMemObject(buffer));
  SetLastError(ERROR_BAD_LENGTH);
  const cl_int status = clReleaseMemObject(buffer);
  Expect(GetLastError() == ERROR_BAD_LENGTH, "the last error changed");
  Tell("second release", status);
}

SCENARIO("release-twice") {
  Open();
  ReleaseTwice();
}

SCENARIO("write-while-mapped") {
  Open();
  CREATE(clEnqueueMapBuffer, rig.queue, rig.buffer, CL_TRUE, CL_MAP_WRITE, 0,
         kBytes, 0, nullptr, nullptr);
  rig.EnqueueFill(1);
  CHECK(clFinish(rig.queue));
}

SCENARIO("write-past-heap-block") {
  Open();
  const std::vector<char> block(kBytes - 4);
  CHECK(clEnqueueWriteBuffer(rig.queue, rig.buffer, CL_TRUE, 0, kBytes,
                             block.data(), 0, nullptr, nullptr));
}

SCENARIO("crash-in-driver") {
  Open();
  clGetMemObjectInfo(rig.buffer, CL_MEM_SIZE, sizeof(size_t),  // It crashes.
                     reinterpret_cast<void*>(16), nullptr);
}

SCENARIO("own-loader") {
  void* const loader = LoadLibraryW(_wgetenv(L"CLGUARDTEST_LOADER"));
  cl_context context = MODULE_FUNCTION(loader, clCreateContextFromType)(
      nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, nullptr);
  for (int i = 0; i < 2; ++i) {
    CHECK(MODULE_FUNCTION(loader, clReleaseContext)(context));
  }
}

// The only argument that tests give the program names the scenario, so this one
// takes the layer's path from a variable.
SCENARIO("c-api") {
  layer = LoadLibraryW(_wgetenv(L"CLGUARDTEST_LAYER"));
  Tell("option", CLGUARD(set_option)("mode", "strict"));
  Tell("enable", CLGUARD(enable)());
  Tell("inherited", GetEnvironmentVariableW(L"OPENCL_LAYERS", nullptr, 0));
  FreeLibrary(static_cast<HMODULE>(layer));
  CLGUARD(set_finding_callback)
  ([](const char* kind, const char*, void*) { Say(kind); }, nullptr);
  rig.Open();
  ReleaseTwice();
  Tell("findings", CLGUARD(finding_count)(nullptr));
  StartWork();
  Tell("drain", CLGUARD(drain)());
  Tell("buffers", CLGUARD(live_count)("buffer"));
  Tell("shutdown", CLGUARD(shutdown)());
  Tell("objects", CLGUARD(live_count)(nullptr));
}

template <class Enqueue>
void ShareAndMisuse(cl_mem object, Enqueue acquire, Enqueue give_back) {
  Expect(object != nullptr, "nothing was created");
  CHECK(acquire(rig.queue, 1, &object, 0, nullptr, nullptr));
  CHECK(give_back(rig.queue, 1, &object, 0, nullptr, nullptr));
  CHECK(clFinish(rig.queue));
  CHECK(clReleaseMemObject(object));
  Tell("dead", acquire(rig.queue, 1, &object, 0, nullptr, nullptr));
}

// `function(name)` gives each call.
void ShareWithDirect3D(void* (*function)(const char*)) {
#define CALL(name) reinterpret_cast<name##_fn>(function(#name))
  cl_context context = rig.context;
  for (cl_mem object :
       {CALL(clCreateFromD3D10BufferKHR)(context, 0, nullptr, nullptr),
        CALL(clCreateFromD3D10Texture2DKHR)(context, 0, nullptr, 0, nullptr),
        CALL(clCreateFromD3D10Texture3DKHR)(context, 0, nullptr, 0, nullptr)}) {
    ShareAndMisuse(object, CALL(clEnqueueAcquireD3D10ObjectsKHR),
                   CALL(clEnqueueReleaseD3D10ObjectsKHR));
  }
  for (cl_mem object :
       {CALL(clCreateFromD3D11BufferKHR)(context, 0, nullptr, nullptr),
        CALL(clCreateFromD3D11Texture2DKHR)(context, 0, nullptr, 0, nullptr),
        CALL(clCreateFromD3D11Texture3DKHR)(context, 0, nullptr, 0, nullptr)}) {
    ShareAndMisuse(object, CALL(clEnqueueAcquireD3D11ObjectsKHR),
                   CALL(clEnqueueReleaseD3D11ObjectsKHR));
  }
  ShareAndMisuse(CALL(clCreateFromDX9MediaSurfaceKHR)(
                     context, 0, CL_ADAPTER_D3D9_KHR, nullptr, 0, nullptr),
                 CALL(clEnqueueAcquireDX9MediaSurfacesKHR),
                 CALL(clEnqueueReleaseDX9MediaSurfacesKHR));
#undef CALL
}

// The test loader exports every slot of its table.
SCENARIO("direct3d-by-slot") {
  Open();
  ShareWithDirect3D(
      [](const char* name) { return FindSymbol(LoadOpenClLoader(), name); });
}

SCENARIO("direct3d-by-name") {
  Open();
  ShareWithDirect3D([](const char* name) {
    return clGetExtensionFunctionAddressForPlatform(Platforms()[0], name);
  });
}

// main takes only one argument, so this starts before it.
[[maybe_unused]] const bool kEchoed = [] {
  if (__argc < 2 || std::string(__argv[1]) != "echo") return false;
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  _setmode(_fileno(stdout), _O_BINARY);
  for (int i = 2; i < count; ++i) std::puts(platform::Narrow(words[i]).c_str());
  std::exit(count);
}();

}  // namespace
}  // namespace clguard::scenarios
