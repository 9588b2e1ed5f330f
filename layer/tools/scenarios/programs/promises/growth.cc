// A program that releases all that it creates can run for ever.

#include <cinttypes>
#include <cstdio>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/programs/promises/commands.h"
#include "layer/tools/scenarios/programs/promises/objects.h"

namespace clguard::scenarios {
namespace {

// Pools and caches fill up and then stop, but a leak grows in every stretch of
// cycles. So the first steady stretches acquit, and only a leak takes long.
constexpr int kMostStretches = 50;

// One of the amounts that may grow, as it stood after each stretch.
struct Measure {
  // What a driver's thread has yet to free makes peaks, so this compares the
  // troughs of two spans. They lengthen, or a leak would get lucky in the end.
  [[nodiscard]] bool HasSettled() const {
    const std::ptrdiff_t count = std::ssize(history);
    const std::ptrdiff_t span = std::clamp<std::ptrdiff_t>(count / 2, 2, 6);
    if (count < 2 * span) return false;
    const auto middle = history.end() - span;
    return *std::min_element(middle, history.end()) -
               *std::min_element(middle - span, middle) <=
           span * allowed;
  }

  const char* name;
  const char* unit;
  std::int64_t Usage::*amount;
  std::int64_t allowed;  // In a stretch.
  std::vector<std::int64_t> history = {};
  bool is_acquitted = false;
};

// Fewer cycles make a stretch where each is slow.
int CyclesPerStretch(const std::function<void(int)>& run) {
  double best = 1e9;
  for (int i = 0; i < 3; ++i) {
    const double start = NowInMilliseconds();
    run(1);
    best = std::min(best, NowInMilliseconds() - start);
  }
  return static_cast<int>(std::clamp(20 / best, 1.0, 100.0));
}

// Half of the smallest block that an allocator gives.
constexpr std::int64_t kBytesPerCycle = 16;

// Four compilers of six keep 200 to 450 bytes of each build. A program is
// larger.
constexpr std::int64_t kBytesPerBuild = 1024;

// `run` does the given number of cycles, and waits for their commands.
void ExpectSteady(const std::string& cycle, const std::function<void(int)>& run,
                  std::int64_t bytes_per_cycle = kBytesPerCycle) {
  Step(cycle);
  const int cycles = CyclesPerStretch(run);
  Measure measures[] = {
      {"memory", "bytes of heap", &Usage::heap_bytes, bytes_per_cycle * cycles},
      {"memory", "KiB of resident memory", &Usage::resident_kib,
       4 * bytes_per_cycle * cycles / 1024},
      {"the number of threads", "threads", &Usage::threads, 0},
      {"the number of open files", "files", &Usage::files, 0}};
  for (Measure& it : measures) it.history.reserve(kMostStretches + 1);
  for (int stretches = 0;; ++stretches) {
    const Usage usage = CurrentUsage();
    for (Measure& it : measures) {
      it.history.push_back(usage.*it.amount);
      it.is_acquitted |= it.HasSettled();
    }
    if (std::ranges::all_of(measures, &Measure::is_acquitted)) return;
    if (stretches == kMostStretches) break;
    run(cycles);
  }
  for (const Measure& it : measures) {
    if (Promise(it.is_acquitted, it.name + (" grows with each " + cycle))) {
      continue;
    }
    std::fprintf(stderr, "%s: %d cycles added %" PRId64 " %s\n", cycle.c_str(),
                 kMostStretches * cycles,
                 it.history.back() - it.history.front(), it.unit);
  }
}

void ExpectSteadyCycles(const std::string& cycle,
                        const std::function<void()>& once,
                        std::int64_t bytes_per_cycle = kBytesPerCycle) {
  ExpectSteady(
      cycle,
      [&](int cycles) {
        for (int i = 0; i < cycles; ++i) once();
        CHECK(clFinish(rig.queue));
      },
      bytes_per_cycle);
}

void CL_CALLBACK IgnoreEvent(cl_event, cl_int, void*) {}
void CL_CALLBACK IgnoreDeletion(cl_mem, void*) {}

PROMISES("objects-leave-nothing-behind") {
  for (const ObjectKind& kind : ObjectKinds()) {
    ExpectSteadyCycles("creation and release of " + kind.name, [&] {
      void* const object = kind.create();
      kind.retain(object);
      kind.count(object);
      kind.release(object);
      kind.release(object);
    });
  }
  if (HasSvm()) {
    ExpectSteadyCycles("clSVMAlloc and clSVMFree", [] {
      clSVMFree(rig.context, rig.NewSvm(sizeof(Grid)));
    });
    ExpectSteadyCycles("clSVMAlloc and clEnqueueSVMFree", [] {
      void* blocks[] = {rig.NewSvm(sizeof(Grid)), rig.NewSvm(sizeof(Grid))};
      CHECK(clEnqueueSVMFree(rig.queue, 2, blocks, nullptr, nullptr, 0, nullptr,
                             nullptr));
    });
  }
}

// Many drivers allocate for an object only when it is first used.
PROMISES("used-objects-leave-nothing-behind") {
  static const Grid data = NewGrid();
  for (const ObjectKind& kind : ObjectKinds()) {
    if (!kind.is_memory || kind.name == "a pipe") continue;
    ExpectSteadyCycles("use and release of " + kind.name, [&] {
      auto* const memory = static_cast<cl_mem>(kind.create());
      CHECK(clSetMemObjectDestructorCallback(memory, IgnoreDeletion, nullptr));
      if (kind.name.starts_with("an image")) {
        const Triple origin = {};
        const Triple size = {8, 8, 1};
        CHECK(clEnqueueWriteImage(rig.queue, memory, CL_FALSE, origin.data(),
                                  size.data(), 0, 0, data.data(), 0, nullptr,
                                  nullptr));
      } else {
        SetArgument(rig.fill, 0, memory);
        CHECK(rig.Launch(rig.fill));
      }
      // Buffers that share an array must not be in use together.
      if (kind.name == "a CL_MEM_USE_HOST_PTR buffer")
        CHECK(clFinish(rig.queue));
      kind.release(memory);
    });
  }
  ExpectSteadyCycles("launch and release of a kernel", [] {
    cl_kernel kernel = CREATE(clCreateKernel, rig.program, "fill");
    SetArgument(kernel, 0, rig.buffer);
    SetArgument(kernel, 1, 1);
    CHECK(rig.Launch(kernel));
    CHECK(clReleaseKernel(kernel));
  });
  ExpectSteadyCycles("use and release of a queue", [] {
    cl_command_queue queue = rig.NewQueue();
    CHECK(clEnqueueWriteBuffer(queue, rig.buffer, CL_FALSE, 0, kBytes,
                               data.data(), 0, nullptr, nullptr));
    CHECK(clFinish(queue));
    CHECK(clReleaseCommandQueue(queue));
  });
}

PROMISES("commands-leave-nothing-behind") {
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    ExpectSteadyCycles(kind.name, [&] {
      subject.Enqueue(rig.queue, {}, nullptr);
      subject.Rewind(rig.queue);
    });
  }
}

PROMISES("events-leave-nothing-behind") {
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    ExpectSteady(kind.name + " with an event and a wait list", [&](int cycles) {
      cl_event last = rig.NewUserEvent();
      CHECK(clSetUserEventStatus(last, CL_COMPLETE));
      for (int i = 0; i < cycles; ++i) {
        const Event before(last);
        subject.Enqueue(queues.back(), {before}, &last);
        subject.Rewind(queues.back());
      }
      CHECK(clReleaseEvent(last));
      CHECK(clFinish(queues.back()));
    });
  }
  Subject subject(KindOf(CL_COMMAND_READ_BUFFER));
  ExpectSteady("command with a callback behind a user event", [&](int cycles) {
    for (int i = 0; i < cycles; ++i) {
      const Event gate(rig.NewUserEvent());
      Event event;
      subject.Enqueue(rig.queue, {gate}, event.Out());
      CHECK(clSetEventCallback(event, CL_COMPLETE, IgnoreEvent, nullptr));
      CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    }
    CHECK(clFinish(rig.queue));
    // Their backlog is larger than a small leak.
    LetCallbacksRun();
  });
  // With no clFinish, at which a driver might tidy up.
  for (const Kind& kind : Kinds()) {
    if (!kind.CanBlock()) continue;
    Subject blocking(kind);
    ExpectSteady("blocking " + kind.name, [&](int cycles) {
      for (int i = 0; i < cycles; ++i) {
        blocking.Enqueue(rig.queue, {}, nullptr, CL_TRUE);
        blocking.Rewind(rig.queue);
      }
    });
    CHECK(clFinish(rig.queue));
  }
  ExpectSteady("wait, profiling query and late callback", [&](int cycles) {
    for (int i = 0; i < cycles; ++i) {
      Event event;
      subject.Enqueue(rig.queue, {}, event.Out());
      WaitFor({event});
      Ask<cl_ulong>(clGetEventProfilingInfo, cl_event{event},
                    CL_PROFILING_COMMAND_END);
      CHECK(clSetEventCallback(event, CL_COMPLETE, IgnoreEvent, nullptr));
    }
  });
  ExpectSteadyCycles("clFlush and clFinish", [&] {
    subject.Enqueue(rig.queue, {}, nullptr);
    rig.Flush();
    CHECK(clFinish(rig.queue));
  });
}

// A short list may fit in the command, where a long one is allocated.
PROMISES("wait-lists-leave-nothing-behind") {
  WaitList list(70);
  for (cl_event& event : list) {
    event = rig.NewUserEvent();
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
  }
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    ExpectSteadyCycles(kind.name + " with a long wait list", [&] {
      subject.Enqueue(rig.queue, list, nullptr);
      subject.Rewind(rig.queue);
    });
  }
  ExpectSteadyCycles("clWaitForEvents with a long list",
                     [&] { WaitFor(list); });
}

PROMISES("builds-leave-nothing-behind") {
  std::vector<unsigned char> binary(
      Ask<std::size_t>(clGetProgramInfo, rig.program, CL_PROGRAM_BINARY_SIZES));
  Needs(!binary.empty(), "program binaries");
  unsigned char* bytes = binary.data();
  CHECK(clGetProgramInfo(rig.program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes,
                         nullptr));
  // From source, each cycle would take a compiler's time.
  ExpectSteadyCycles(
      "build of a program from its binary",
      [&] {
        const std::size_t size = binary.size();
        const unsigned char* given = bytes;
        cl_program program = CREATE(clCreateProgramWithBinary, rig.context, 1,
                                    &rig.device, &size, &given, nullptr);
        CHECK(clBuildProgram(program, 1, &rig.device, "", nullptr, nullptr));
        std::array<cl_kernel, 3> kernels{};
        CHECK(clCreateKernelsInProgram(program, 3, kernels.data(), nullptr));
        CHECK(clReleaseProgram(program));
        for (cl_kernel kernel : kernels) CHECK(clReleaseKernel(kernel));
      },
      kBytesPerBuild);
}

// Whether the call is refused is not the subject here: what it gives is
// released.
template <typename Handle>
void Drop(Handle handle, cl_int(CL_API_CALL* release)(Handle)) {
  if (handle != nullptr) CHECK(release(handle));
}

// A call that gives up half-way must undo what it has done.
PROMISES("errors-leave-nothing-behind") {
  ExpectSteadyCycles("refused buffer", [] {
    Drop(clCreateBuffer(rig.context, CL_MEM_COPY_HOST_PTR, kBytes, nullptr,
                        nullptr),
         clReleaseMemObject);
  });
  ExpectSteadyCycles("refused sub-buffer", [] {
    const cl_buffer_region region = {0, 2 * kBytes};
    Drop(clCreateSubBuffer(rig.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region,
                           nullptr),
         clReleaseMemObject);
  });
  if (HasImages()) {
    ExpectSteadyCycles("refused image", [] {
      Drop(clCreateImage2D(rig.context, CL_MEM_COPY_HOST_PTR, &kImageFormat, 8,
                           8, 0, nullptr, nullptr),
           clReleaseMemObject);
    });
  }
  ExpectSteadyCycles("refused copy", [other = rig.NewBuffer()] {
    Event event;
    clEnqueueCopyBuffer(rig.queue, rig.buffer, other, 0, kBytes, kBytes, 0,
                        nullptr, event.Out());
  });
  if (rig.program == nullptr) return;
  ExpectSteadyCycles("refused kernel", [] {
    Drop(clCreateKernel(rig.program, "absent", nullptr), clReleaseKernel);
  });
  cl_kernel unset = CREATE(clCreateKernel, rig.program, "fill");
  ExpectSteadyCycles("launch that lacks its arguments", [unset] {
    Event event;
    rig.Launch(unset, nullptr, event.Out());
  });
  ExpectSteadyCycles(
      "build that fails",
      [] {
        const char* text = "#error It is meant to fail.\n";
        cl_program program =
            CREATE(clCreateProgramWithSource, rig.context, 1, &text, nullptr);
        clBuildProgram(program, 1, &rig.device, "", nullptr, nullptr);
        CHECK(clReleaseProgram(program));
      },
      kBytesPerBuild);
}

}  // namespace
}  // namespace clguard::scenarios
