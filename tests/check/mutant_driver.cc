// A driver that is the library CLGUARDTEST_WRAPPED, but for the one promise
// that CLGUARDTEST_MUTANT breaks. It edits that driver's dispatch table.

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <tuple>
#include <type_traits>

namespace clguard::test {
namespace {

cl_icd_dispatch real;
cl_icd_dispatch* table = nullptr;

// Where a call has its wait list, which its length precedes and its own event
// follows.
template <typename... Arguments>
constexpr std::size_t ListIndex() {
  std::size_t index = 0;
  static_cast<void>(
      ((!std::is_same_v<Arguments, const cl_event*> && ++index) && ...));
  return index;
}

using ListEdit = void (*)(cl_uint& count, const cl_event*& list);

template <auto kCall>
void EditList(ListEdit given) {
  static const ListEdit edit = given;
  table->*kCall = [](auto... arguments) {
    constexpr std::size_t kAt = ListIndex<decltype(arguments)...>();
    const auto all = std::tie(arguments...);
    edit(std::get<kAt - 1>(all), std::get<kAt>(all));
    return (real.*kCall)(arguments...);
  };
}

// Changes a call's argument at `kAt`.
template <auto kCall, std::size_t kAt, auto kValue>
void Force() {
  table->*kCall = [](auto... arguments) {
    std::get<kAt>(std::tie(arguments...)) = kValue;
    return (real.*kCall)(arguments...);
  };
}

// Runs `after` with the arguments of each call.
template <auto kCall, typename After>
void Follow(After) {
  table->*kCall = [](auto... arguments) {
    const auto result = (real.*kCall)(arguments...);
    After()(arguments...);
    return result;
  };
}

void DropList(cl_uint& count, const cl_event*& list) {
  count = 0;
  list = nullptr;
}

template <cl_uint kMost>
void KeepFirst(cl_uint& count, const cl_event*&) {
  if (count > kMost) count = kMost;
}

void KeepLast(cl_uint& count, const cl_event*& list) {
  if (count == 0) return;
  list += count - 1;
  count = 1;
}

template <typename Value>
Value EventInfo(cl_event event, cl_event_info name) {
  Value value{};
  real.clGetEventInfo(event, name, sizeof(Value), &value, nullptr);
  return value;
}

cl_int StatusOf(cl_event event) {
  return EventInfo<cl_int>(event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

// Reports the status `kFrom` as `kTo`, for a command.
template <cl_int kFrom, cl_int kTo>
void MisreportStatus() {
  Follow<&cl_icd_dispatch::clGetEventInfo>(
      [](cl_event event, cl_event_info name, size_t, void* value, size_t*) {
        auto* const status = static_cast<cl_int*>(value);
        if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && *status == kFrom &&
            EventInfo<void*>(event, CL_EVENT_COMMAND_QUEUE) != nullptr) {
          *status = kTo;
        }
      });
}

bool HasFlag(cl_mem memory, cl_mem_flags flag) {
  cl_mem_flags flags = 0;
  real.clGetMemObjectInfo(memory, CL_MEM_FLAGS, sizeof flags, &flags, nullptr);
  return (flags & flag) != 0;
}

void* volatile leaked = nullptr;

constexpr auto kSucceed = [](auto...) -> cl_int { return CL_SUCCESS; };
constexpr auto kLeak = [](auto...) { leaked = std::malloc(48); };

using EventCallback = void(CL_CALLBACK*)(cl_event, cl_int, void*);
using MemoryCallback = void(CL_CALLBACK*)(cl_mem, void*);

// The last destructor callback that was set.
struct {
  cl_mem memory;
  MemoryCallback callback;
  void* data;
} destructor;

// The last map of a buffer.
struct {
  void* pointer;
  size_t size;
  char before[256];
} mapping;

// Of buffers with `kFlag`.
template <cl_mem_flags kFlag>
void LoseWritesThroughMaps() {
  table->clEnqueueMapBuffer = [](auto queue, cl_mem buffer, auto blocking,
                                 auto flags, auto offset, size_t size,
                                 auto... rest) {
    void* const pointer = real.clEnqueueMapBuffer(queue, buffer, blocking,
                                                  flags, offset, size, rest...);
    if (pointer != nullptr && blocking && size <= sizeof mapping.before &&
        HasFlag(buffer, kFlag)) {
      mapping = {pointer, size, {}};
      std::memcpy(mapping.before, pointer, size);
    }
    return pointer;
  };
  table->clEnqueueUnmapMemObject = [](auto queue, auto memory, void* pointer,
                                      auto... rest) {
    if (pointer == mapping.pointer) {
      std::memcpy(pointer, mapping.before, mapping.size);
    }
    mapping.pointer = nullptr;
    return real.clEnqueueUnmapMemObject(queue, memory, pointer, rest...);
  };
}

#define CALL(name) &cl_icd_dispatch::name

struct Mutant {
  std::string_view name;
  void (*apply)();
};

constexpr Mutant kMutants[] = {
    {"none", [] {}},

    // Order.
    {"kernel-waits-for-first-event",
     [] { EditList<CALL(clEnqueueNDRangeKernel)>(KeepFirst<1>); }},
    {"kernel-waits-for-16-events",
     [] { EditList<CALL(clEnqueueNDRangeKernel)>(KeepFirst<16>); }},
    {"copy-waits-for-last-event",
     [] { EditList<CALL(clEnqueueCopyBuffer)>(KeepLast); }},
    {"fill-ignores-wait-list",
     [] { EditList<CALL(clEnqueueFillBuffer)>(DropList); }},
    {"unmap-ignores-wait-list",
     [] { EditList<CALL(clEnqueueUnmapMemObject)>(DropList); }},
    {"marker-ignores-wait-list",
     [] { EditList<CALL(clEnqueueMarkerWithWaitList)>(DropList); }},
    {"read-waits-only-for-user-events",
     [] {
       EditList<CALL(clEnqueueReadBuffer)>(
           [](cl_uint& count, const cl_event*& list) {
             if (count == 1 &&
                 EventInfo<void*>(*list, CL_EVENT_COMMAND_QUEUE) != nullptr) {
               DropList(count, list);
             }
           });
     }},
    {"barrier-is-a-marker",
     [] {
       table->clEnqueueBarrierWithWaitList = real.clEnqueueMarkerWithWaitList;
     }},
    {"old-barrier-does-nothing", [] { table->clEnqueueBarrier = kSucceed; }},
    {"marker-is-complete-at-once",
     [] {
       table->clEnqueueMarker = [](cl_command_queue queue, cl_event* event) {
         cl_context context = nullptr;
         real.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context,
                                    &context, nullptr);
         *event = real.clCreateUserEvent(context, nullptr);
         return real.clSetUserEventStatus(*event, CL_COMPLETE);
       };
     }},
    {"queues-are-out-of-order",
     [] {
       table->clCreateCommandQueueWithProperties = [](auto context, auto device,
                                                      auto, cl_int* error) {
         return real.clCreateCommandQueue(
             context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, error);
       };
     }},
    {"finish-only-flushes", [] { table->clFinish = real.clFlush; }},
    {"wait-is-for-first-event",
     [] {
       table->clWaitForEvents = [](cl_uint, const cl_event* list) {
         return real.clWaitForEvents(1, list);
       };
     }},
    {"rectangle-read-never-blocks",
     Force<CALL(clEnqueueReadBufferRect), 2, CL_FALSE>},
    {"map-never-blocks", Force<CALL(clEnqueueMapBuffer), 2, CL_FALSE>},

    {"barrier-waits-for-8-events",
     [] { EditList<CALL(clEnqueueBarrierWithWaitList)>(KeepFirst<8>); }},
    {"wait-is-for-32-events",
     [] {
       table->clWaitForEvents = [](cl_uint count, const cl_event* list) {
         return real.clWaitForEvents(count > 32 ? 32 : count, list);
       };
     }},
    {"finish-is-for-own-thread",
     [] {
       static std::atomic<bool> others_copied = false;
       Follow<CALL(clEnqueueCopyBuffer)>(
           [](auto...) { others_copied = gettid() != getpid(); });
       table->clFinish = [](cl_command_queue queue) {
         return others_copied.exchange(false) ? CL_SUCCESS
                                              : real.clFinish(queue);
       };
     }},
    {"zero-copy-map-skips-wait-list",
     [] {
       table->clEnqueueMapBuffer =
           [](auto queue, cl_mem buffer, auto blocking, auto flags, auto offset,
              auto size, cl_uint count, const cl_event* list, auto... rest) {
             if (HasFlag(buffer, CL_MEM_USE_HOST_PTR)) DropList(count, list);
             return real.clEnqueueMapBuffer(queue, buffer, blocking, flags,
                                            offset, size, count, list, rest...);
           };
     }},

    // Data.
    {"image-write-never-blocks", Force<CALL(clEnqueueWriteImage), 2, CL_FALSE>},
    {"copy-ignores-offset", Force<CALL(clEnqueueCopyBuffer), 3, 0U>},
    {"launch-ignores-offset", Force<CALL(clEnqueueNDRangeKernel), 3, nullptr>},
    {"image-read-ignores-pitch", Force<CALL(clEnqueueReadImage), 5, 0U>},
    {"map-ignores-offset", Force<CALL(clEnqueueMapBuffer), 4, 0U>},
    {"fill-takes-one-byte", Force<CALL(clEnqueueFillBuffer), 3, 1U>},
    {"map-loses-writes", LoseWritesThroughMaps<CL_MEM_READ_WRITE>},
    {"read-only-map-loses-writes", LoseWritesThroughMaps<CL_MEM_READ_ONLY>},
    {"large-copy-drops-its-tail",
     [] {
       table->clEnqueueCopyBuffer = [](auto queue, auto from, auto to,
                                       auto from_offset, auto to_offset,
                                       size_t size, auto... rest) {
         if (size > 4096) size -= size % 16;
         return real.clEnqueueCopyBuffer(queue, from, to, from_offset,
                                         to_offset, size, rest...);
       };
     }},
    {"rectangle-has-one-row-pitch",
     [] {
       table->clEnqueueReadBufferRect = [](auto... arguments) {
         const auto all = std::tie(arguments...);
         std::get<8>(all) = std::get<6>(all);
         std::get<9>(all) = std::get<7>(all);
         return real.clEnqueueReadBufferRect(arguments...);
       };
     }},
    {"image-write-ignores-slice-pitch",
     Force<CALL(clEnqueueWriteImage), 6, 0U>},
    {"launch-ignores-group-size",
     Force<CALL(clEnqueueNDRangeKernel), 5, nullptr>},
    {"host-data-is-not-copied",
     [] {
       table->clCreateBuffer = [](auto context, cl_mem_flags flags,
                                  auto... rest) {
         if (flags == CL_MEM_COPY_HOST_PTR) flags = CL_MEM_USE_HOST_PTR;
         return real.clCreateBuffer(context, flags, rest...);
       };
     }},
    {"sub-buffer-ignores-origin",
     [] {
       table->clCreateSubBuffer = [](auto buffer, auto flags, auto type,
                                     const void* info, cl_int* error) {
         const cl_buffer_region region = {
             0, static_cast<const cl_buffer_region*>(info)->size};
         return real.clCreateSubBuffer(buffer, flags, type, &region, error);
       };
     }},
    {"clone-is-the-original",
     [] {
       table->clCloneKernel = [](cl_kernel kernel, cl_int* error) {
         *error = real.clRetainKernel(kernel);
         return kernel;
       };
     }},

    // Statuses and callbacks.
    {"queued-reads-as-complete", MisreportStatus<CL_QUEUED, CL_COMPLETE>},
    {"complete-reads-as-running", MisreportStatus<CL_COMPLETE, CL_RUNNING>},
    {"callback-comes-twice",
     [] {
       Follow<CALL(clSetEventCallback)>(
           [](auto... arguments) { real.clSetEventCallback(arguments...); });
     }},
    {"callback-comes-when-running",
     Force<CALL(clSetEventCallback), 1, CL_RUNNING>},
    {"callback-comes-at-once",
     [] {
       table->clSetEventCallback = [](cl_event event, cl_int trigger,
                                      EventCallback callback, void* data) {
         callback(event, trigger, data);
         return CL_SUCCESS;
       };
     }},
    {"late-callback-is-lost",
     [] {
       table->clSetEventCallback = [](cl_event event, auto... rest) {
         return StatusOf(event) == CL_COMPLETE
                    ? CL_SUCCESS
                    : real.clSetEventCallback(event, rest...);
       };
     }},
    {"equal-callbacks-are-merged",
     [] {
       table->clSetEventCallback = [](cl_event event, cl_int trigger,
                                      EventCallback callback, void* data) {
         static std::atomic<void*> last = nullptr;
         return data != nullptr && last.exchange(data) == data
                    ? CL_SUCCESS
                    : real.clSetEventCallback(event, trigger, callback, data);
       };
     }},
    {"profiling-starts-at-the-end",
     [] {
       table->clGetEventProfilingInfo = [](auto event, cl_uint name,
                                           auto... rest) {
         if (name == CL_PROFILING_COMMAND_START) ++name;
         return real.clGetEventProfilingInfo(event, name, rest...);
       };
     }},
    {"build-never-calls-back",
     [] {
       table->clBuildProgram = [](auto program, auto count, auto devices,
                                  auto options, auto, auto) {
         return real.clBuildProgram(program, count, devices, options, nullptr,
                                    nullptr);
       };
     }},
    {"user-event-can-be-set-twice",
     [] {
       table->clSetUserEventStatus = [](auto... arguments) {
         const cl_int error = real.clSetUserEventStatus(arguments...);
         return error == CL_INVALID_OPERATION ? CL_SUCCESS : error;
       };
     }},
    {"profiling-ends-before-it-starts",
     [] {
       table->clGetEventProfilingInfo = [](auto event, cl_uint name,
                                           auto... rest) {
         if (name == CL_PROFILING_COMMAND_END)
           name = CL_PROFILING_COMMAND_QUEUED;
         return real.clGetEventProfilingInfo(event, name, rest...);
       };
     }},

    // Errors.
    {"user-event-error-is-success",
     [] {
       table->clSetUserEventStatus = [](cl_event event, cl_int status) {
         return real.clSetUserEventStatus(event,
                                          status < 0 ? CL_COMPLETE : status);
       };
     }},
    {"wait-hides-failure",
     [] {
       table->clWaitForEvents = [](auto... arguments) {
         real.clWaitForEvents(arguments...);
         return CL_SUCCESS;
       };
     }},
    {"partition-fails",
     [] {
       table->clCreateSubDevices = [](auto...) {
         return CL_DEVICE_PARTITION_FAILED;
       };
     }},
    {"svm-fails",
     [] { table->clSVMAlloc = [](auto...) -> void* { return nullptr; }; }},

    // Ownership.
    {"destructor-ignores-commands",
     [] {
       table->clSetMemObjectDestructorCallback =
           [](cl_mem memory, MemoryCallback callback, void* data) {
             if (destructor.memory != nullptr) {
               real.clSetMemObjectDestructorCallback(
                   destructor.memory, destructor.callback, destructor.data);
             }
             destructor = {memory, callback, data};
             return CL_SUCCESS;
           };
       table->clReleaseMemObject = [](cl_mem memory) {
         if (memory == destructor.memory) {
           destructor.memory = nullptr;
           destructor.callback(memory, destructor.data);
         }
         return real.clReleaseMemObject(memory);
       };
     }},
    {"destructor-comes-twice",
     [] {
       Follow<CALL(clSetMemObjectDestructorCallback)>([](auto... arguments) {
         real.clSetMemObjectDestructorCallback(arguments...);
       });
     }},
    {"context-never-calls-back",
     [] { table->clSetContextDestructorCallback = kSucceed; }},
    {"sampler-retain-does-nothing", [] { table->clRetainSampler = kSucceed; }},
    {"fill-keeps-its-image",
     [] {
       Follow<CALL(clEnqueueFillImage)>(
           [](auto, cl_mem image, auto...) { real.clRetainMemObject(image); });
     }},
    {"sub-buffer-keeps-parent-for-good",
     [] {
       Follow<CALL(clCreateSubBuffer)>(
           [](cl_mem parent, auto...) { real.clRetainMemObject(parent); });
     }},
    {"query-retains-program",
     [] {
       Follow<CALL(clGetKernelInfo)>(
           [](auto, cl_uint name, auto, void* value, auto) {
             if (name != CL_KERNEL_PROGRAM) return;
             real.clRetainProgram(*static_cast<cl_program*>(value));
           });
     }},
    {"launch-keeps-its-kernel",
     [] {
       Follow<CALL(clEnqueueNDRangeKernel)>(
           [](auto, cl_kernel kernel, auto...) {
             real.clRetainKernel(kernel);
           });
     }},

    // Growth.
    {"events-leak", [] { table->clReleaseEvent = kSucceed; }},
    {"samplers-leak", [] { table->clReleaseSampler = kSucceed; }},
    {"svm-leaks", [] { table->clSVMFree = [](auto...) {}; }},
    {"maps-leak", [] { Follow<CALL(clEnqueueMapBuffer)>(kLeak); }},
    {"callbacks-leak", [] { Follow<CALL(clSetEventCallback)>(kLeak); }},
    {"queue-properties-leak",
     [] { Follow<CALL(clCreateCommandQueueWithProperties)>(kLeak); }},
    {"queries-leak", [] { Follow<CALL(clGetMemObjectInfo)>(kLeak); }},
    {"failed-user-events-leak",
     [] {
       Follow<CALL(clSetUserEventStatus)>([](cl_event event, cl_int status) {
         if (status < 0) real.clRetainEvent(event);
       });
     }},
    {"blocking-writes-leak",
     [] {
       Follow<CALL(clEnqueueWriteBuffer)>(
           [](auto, auto, cl_bool blocking, auto...) {
             if (blocking) kLeak();
           });
     }},
    {"unmaps-keep-their-event",
     [] {
       Follow<CALL(clEnqueueUnmapMemObject)>(
           [](auto, auto, auto, auto, auto, cl_event* event) {
             if (event != nullptr) real.clRetainEvent(*event);
           });
     }},
    {"svm-free-takes-first-pointer", Force<CALL(clEnqueueSVMFree), 1, 1U>},
    {"contexts-leak-a-file",
     [] {
       Follow<CALL(clCreateContext)>([](auto...) {
         static std::atomic<int> count = 0;
         if (++count % 10 == 0) open("/dev/null", O_RDONLY);
       });
     }},
    {"queues-leak-a-thread",
     [] {
       Follow<CALL(clCreateCommandQueue)>([](auto...) {
         static std::atomic<int> count = 0;
         if (++count % 20 == 0) std::thread(pause).detach();
       });
     }},

    // Only a sanitizer sees it.
    {"finish-reads-freed-memory",
     [] {
       Follow<CALL(clFinish)>([](auto) {
         leaked = std::calloc(1, 48);
         std::free(leaked);
         leaked = strdup(static_cast<char*>(leaked));
       });
     }},
};

const char* Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

[[noreturn]] void GiveUp(const char* reason) {
  std::fprintf(stderr, "mutant driver: %s\n", reason);
  std::_Exit(2);
}

// Returns the wrapped driver's way to look up a function.
cl_api_clGetExtensionFunctionAddress Start() {
  void* const library = dlopen(Setting("CLGUARDTEST_WRAPPED"), RTLD_NOW);
  if (library == nullptr) GiveUp(dlerror());
  const auto look_up = reinterpret_cast<cl_api_clGetExtensionFunctionAddress>(
      dlsym(library, "clGetExtensionFunctionAddress"));
  cl_platform_id platform = nullptr;
  reinterpret_cast<cl_api_clGetPlatformIDs>(look_up("clIcdGetPlatformIDsKHR"))(
      1, &platform, nullptr);
  table = *reinterpret_cast<cl_icd_dispatch**>(platform);
  real = *table;
  const auto start = reinterpret_cast<std::uintptr_t>(table);
  const std::uintptr_t skipped =
      start % static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  if (mprotect(reinterpret_cast<void*>(start - skipped), skipped + sizeof real,
               PROT_READ | PROT_WRITE) != 0) {
    GiveUp("the dispatch table cannot be written");
  }
  for (const Mutant& mutant : kMutants) {
    if (mutant.name != Setting("CLGUARDTEST_MUTANT")) continue;
    mutant.apply();
    return look_up;
  }
  GiveUp("CLGUARDTEST_MUTANT names no mutant");
}

}  // namespace
}  // namespace clguard::test

extern "C" __attribute__((visibility("default"))) void* CL_API_CALL
clGetExtensionFunctionAddress(const char* name) {
  static const auto look_up = clguard::test::Start();
  if (std::string_view(name) == "clGetPlatformInfo") {
    return reinterpret_cast<void*>(clguard::test::real.clGetPlatformInfo);
  }
  return look_up(name);
}
