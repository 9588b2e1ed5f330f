// A driver that is the library CLGUARDTEST_WRAPPED, but for the one promise
// that CLGUARDTEST_MUTANT breaks. It edits that driver's dispatch table.

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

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

template <typename Value>
Value MemoryInfo(cl_mem memory, cl_mem_info name) {
  Value value{};
  real.clGetMemObjectInfo(memory, name, sizeof(Value), &value, nullptr);
  return value;
}

// What a mutant remembers of each key. It is never destroyed, since callbacks
// may come during exit.
template <typename Key, typename Value>
class Notes {
 public:
  // Returns the value that it replaces.
  static Value Exchange(Key key, Value value) {
    static auto* const notes = new Notes;
    const std::lock_guard lock(notes->mutex_);
    auto old = notes->values_.extract(key);
    if (value != Value{}) notes->values_.emplace(key, std::move(value));
    return old ? std::move(old.mapped()) : Value{};
  }

 private:
  std::mutex mutex_;
  std::map<Key, Value> values_;
};

// Sets a callback that calls `relay` with the status.
template <typename Relay>
cl_int SetRelay(cl_event event, cl_int trigger, Relay relay) {
  return real.clSetEventCallback(
      event, trigger,
      [](cl_event, cl_int status, void* data) {
        (*std::unique_ptr<Relay>(static_cast<Relay*>(data)))(status);
      },
      new Relay(std::move(relay)));
}

// Holds the last fill back, as a driver's unsubmitted batch would.
std::atomic<cl_event> batch = nullptr;

void Submit(cl_event next = nullptr) {
  if (const cl_event gate = batch.exchange(next)) {
    real.clSetUserEventStatus(gate, CL_COMPLETE);
    real.clReleaseEvent(gate);
  }
}

template <auto... kCalls>
void SubmitBefore() {
  const auto edit = []<auto kCall>() {
    table->*kCall = [](auto... arguments) {
      Submit();
      return (real.*kCall)(arguments...);
    };
  };
  (edit.template operator()<kCalls>(), ...);
}

void BatchUntilFlushed() {
  table->clEnqueueFillBuffer = [](auto queue, cl_mem buffer, auto pattern,
                                  auto pattern_size, auto offset, auto size,
                                  cl_uint count, const cl_event* list,
                                  cl_event* event) {
    cl_event gate = nullptr;
    if (count == 0 && list == nullptr) {
      gate = real.clCreateUserEvent(
          MemoryInfo<cl_context>(buffer, CL_MEM_CONTEXT), nullptr);
      Submit(gate);
    }
    return real.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size,
                                    offset, size, gate ? 1 : count,
                                    gate ? &gate : list, event);
  };
  SubmitBefore<CALL(clFlush), CALL(clFinish), CALL(clWaitForEvents),
               CALL(clEnqueueReadBuffer), CALL(clEnqueueWriteBuffer),
               CALL(clEnqueueReadBufferRect), CALL(clEnqueueWriteBufferRect),
               CALL(clEnqueueReadImage), CALL(clEnqueueWriteImage),
               CALL(clEnqueueMapBuffer), CALL(clEnqueueMapImage),
               CALL(clEnqueueSVMMemcpy), CALL(clEnqueueSVMMap)>();
}

void Zero(cl_command_queue queue, cl_mem buffer, cl_uint count,
          const cl_event* list) {
  if (MemoryInfo<cl_uint>(buffer, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER) return;
  const char zero = 0;
  real.clEnqueueFillBuffer(queue, buffer, &zero, 1, 0,
                           MemoryInfo<size_t>(buffer, CL_MEM_SIZE), count, list,
                           nullptr);
}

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
    {"own-queues-events-are-dropped",
     [] {
       table->clEnqueueCopyBuffer = [](cl_command_queue queue, auto from,
                                       auto to, auto from_offset,
                                       auto to_offset, auto size, cl_uint count,
                                       const cl_event* list, cl_event* event) {
         if (count == 1 && list != nullptr &&
             EventInfo<void*>(*list, CL_EVENT_COMMAND_QUEUE) == queue) {
           DropList(count, list);
         }
         return real.clEnqueueCopyBuffer(queue, from, to, from_offset,
                                         to_offset, size, count, list, event);
       };
     }},
    {"release-does-not-flush", BatchUntilFlushed},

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
    {"small-write-is-staged-early",
     [] {
       table->clEnqueueWriteBuffer = [](auto queue, auto buffer,
                                        cl_bool blocking, auto offset,
                                        size_t size, const void* source,
                                        auto... rest) {
         static std::array<char, 256> ring[128];
         static std::atomic<size_t> next = 0;
         if (!blocking && source != nullptr && size <= sizeof ring[0]) {
           source = std::memcpy(&ring[next++ % std::size(ring)], source, size);
         }
         return real.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size,
                                          source, rest...);
       };
     }},
    {"argument-cache-compares-8-bytes",
     [] {
       table->clSetKernelArg = [](cl_kernel kernel, cl_uint index, size_t size,
                                  const void* value) {
         thread_local std::tuple<cl_kernel, cl_uint, std::uint64_t> last;
         if (size > 8 && value != nullptr) {
           std::uint64_t start = 0;
           std::memcpy(&start, value, sizeof start);
           const std::tuple now(kernel, index, start);
           if (std::exchange(last, now) == now) return CL_SUCCESS;
         }
         return real.clSetKernelArg(kernel, index, size, value);
       };
     }},
    {"svm-argument-loses-its-offset",
     [] {
       // Allocations are aligned to 128 bytes.
       table->clSetKernelArgSVMPointer = [](auto kernel, auto index,
                                            const void* pointer) {
         const auto offset = reinterpret_cast<std::uintptr_t>(pointer) % 128;
         return real.clSetKernelArgSVMPointer(
             kernel, index, static_cast<const char*>(pointer) - offset);
       };
     }},
    {"unaligned-host-pointer-is-copied",
     [] {
       table->clCreateBuffer = [](auto context, cl_mem_flags flags, auto size,
                                  void* host, cl_int* error) {
         if ((flags & CL_MEM_USE_HOST_PTR) != 0 &&
             reinterpret_cast<std::uintptr_t>(host) % 16 != 0) {
           flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
         }
         return real.clCreateBuffer(context, flags, size, host, error);
       };
     }},
    {"migration-to-host-loses-data",
     [] {
       table->clEnqueueMigrateMemObjects =
           [](auto queue, cl_uint objects, const cl_mem* memory,
              cl_mem_migration_flags flags, auto count, auto list, auto event) {
             if (objects != 0 && flags == CL_MIGRATE_MEM_OBJECT_HOST) {
               Zero(queue, *memory, count, list);
             }
             return real.clEnqueueMigrateMemObjects(queue, objects, memory,
                                                    flags, count, list, event);
           };
     }},
    {"invalidating-map-discards-all",
     [] {
       table->clEnqueueMapBuffer =
           [](auto queue, auto buffer, auto blocking, cl_map_flags flags,
              auto offset, auto size, auto count, auto list, auto... rest) {
             if (flags == CL_MAP_WRITE_INVALIDATE_REGION) {
               Zero(queue, buffer, count, list);
             }
             return real.clEnqueueMapBuffer(queue, buffer, blocking, flags,
                                            offset, size, count, list, rest...);
           };
     }},
    {"fill-ignores-channel-order",
     [] {
       table->clEnqueueFillImage = [](auto queue, cl_mem image,
                                      const void* color, auto... rest) {
         cl_image_format format = {};
         real.clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, &format,
                             nullptr);
         cl_uint channels[4];
         if (format.image_channel_order == CL_BGRA) {
           color = std::memcpy(channels, color, sizeof channels);
           std::swap(channels[0], channels[2]);
         }
         return real.clEnqueueFillImage(queue, image, color, rest...);
       };
     }},
    {"image-of-buffer-is-a-copy",
     [] {
       table->clCreateImage = [](cl_context context, auto flags, auto format,
                                 const cl_image_desc* given, auto... rest) {
         if (given == nullptr || given->buffer == nullptr) {
           return real.clCreateImage(context, flags, format, given, rest...);
         }
         cl_image_desc shape = *given;
         shape.buffer = real.clCreateBuffer(
             context, 0, MemoryInfo<size_t>(given->buffer, CL_MEM_SIZE),
             nullptr, nullptr);
         const cl_mem image =
             real.clCreateImage(context, flags, format, &shape, rest...);
         real.clReleaseMemObject(shape.buffer);
         // It still keeps the buffer alive.
         if (image != nullptr) {
           real.clRetainMemObject(given->buffer);
           real.clSetMemObjectDestructorCallback(
               image,
               [](cl_mem, void* buffer) {
                 real.clReleaseMemObject(static_cast<cl_mem>(buffer));
               },
               given->buffer);
         }
         return image;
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
    {"callback-precedes-status",
     [] {
       static thread_local cl_event ending = nullptr;
       table->clSetEventCallback = [](cl_event event, cl_int trigger,
                                      EventCallback callback, void* data) {
         if (callback == nullptr || StatusOf(event) <= CL_COMPLETE) {
           return real.clSetEventCallback(event, trigger, callback, data);
         }
         return SetRelay(event, trigger, [=](cl_int status) {
           if (status == CL_COMPLETE) ending = event;
           callback(event, status, data);
           ending = nullptr;
         });
       };
       Follow<CALL(clGetEventInfo)>(
           [](cl_event event, cl_uint name, auto, void* value, auto) {
             if (event == ending && name == CL_EVENT_COMMAND_EXECUTION_STATUS) {
               *static_cast<cl_int*>(value) = CL_RUNNING;
             }
           });
     }},
    {"release-cancels-callbacks",
     [] {
       using Wanted = Notes<cl_event, std::shared_ptr<std::atomic<bool>>>;
       table->clSetEventCallback = [](cl_event event, cl_int trigger,
                                      EventCallback callback, void* data) {
         if (callback == nullptr) return CL_INVALID_VALUE;
         const auto wanted = std::make_shared<std::atomic<bool>>(true);
         Wanted::Exchange(event, wanted);
         return SetRelay(event, trigger, [=](cl_int status) {
           if (*wanted) callback(event, status, data);
         });
       };
       table->clReleaseEvent = [](cl_event event) {
         const auto wanted = Wanted::Exchange(event, nullptr);
         if (wanted && StatusOf(event) > CL_COMPLETE) *wanted = false;
         return real.clReleaseEvent(event);
       };
     }},
    {"late-callback-gets-latest-status",
     [] {
       table->clSetEventCallback = [](cl_event event, cl_int trigger,
                                      auto... rest) {
         if ((trigger == CL_SUBMITTED || trigger == CL_RUNNING) &&
             StatusOf(event) == CL_COMPLETE) {
           trigger = CL_COMPLETE;
         }
         return real.clSetEventCallback(event, trigger, rest...);
       };
     }},
    {"svm-map-has-a-buffers-type",
     [] {
       Follow<CALL(clGetEventInfo)>(
           [](auto, cl_uint name, auto, void* value, auto) {
             auto* const type = static_cast<cl_command_type*>(value);
             if (name == CL_EVENT_COMMAND_TYPE && *type == CL_COMMAND_SVM_MAP) {
               *type = CL_COMMAND_MAP_BUFFER;
             }
           });
     }},
    {"profiling-is-available-early",
     [] {
       table->clGetEventProfilingInfo = [](cl_event event, auto name,
                                           size_t size, void* value,
                                           auto written) {
         if (value == nullptr || StatusOf(event) <= CL_COMPLETE ||
             EventInfo<void*>(event, CL_EVENT_COMMAND_QUEUE) == nullptr) {
           return real.clGetEventProfilingInfo(event, name, size, value,
                                               written);
         }
         std::memset(value, 0, size);
         return CL_SUCCESS;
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
    {"wait-reports-only-last-event",
     [] {
       table->clWaitForEvents = [](cl_uint count, const cl_event* list) {
         const cl_int error = real.clWaitForEvents(count, list);
         return error == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                    ? real.clWaitForEvents(1, list + count - 1)
                    : error;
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
    {"destructors-come-oldest-first",
     [] {
       using List = std::vector<std::pair<MemoryCallback, void*>>;
       table->clSetMemObjectDestructorCallback =
           [](cl_mem memory, MemoryCallback callback, void* data) {
             if (callback == nullptr) return CL_INVALID_VALUE;
             List list = Notes<cl_mem, List>::Exchange(memory, {});
             list.emplace_back(callback, data);
             Notes<cl_mem, List>::Exchange(memory, std::move(list));
             return real.clSetMemObjectDestructorCallback(
                 memory,
                 [](cl_mem gone, void*) {
                   for (const auto& [call, with] :
                        Notes<cl_mem, List>::Exchange(gone, {})) {
                     call(gone, with);
                   }
                 },
                 nullptr);
           };
     }},
    {"svm-free-calls-back-at-once",
     [] {
       table->clEnqueueSVMFree = [](auto queue, auto count, auto pointers,
                                    auto callback, void* data, auto... rest) {
         if (callback != nullptr) {
           callback(queue, count, pointers, data);
           callback = [](auto...) {};
         }
         return real.clEnqueueSVMFree(queue, count, pointers, callback, data,
                                      rest...);
       };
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
    {"long-wait-lists-leak",
     [] {
       // Up to four events fit in the command itself.
       EditList<CALL(clEnqueueNDRangeKernel)>(
           [](cl_uint& count, const cl_event*&) {
             if (count > 4) kLeak();
           });
     }},
    {"failed-builds-leak",
     [] {
       table->clBuildProgram = [](cl_program program, auto... rest) {
         const cl_int error = real.clBuildProgram(program, rest...);
         if (error == CL_BUILD_PROGRAM_FAILURE) leaked = std::calloc(1, 16384);
         return error;
       };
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
