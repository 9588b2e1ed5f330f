// What the layer concludes from the order of commands, and from their failures.

#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/api/run.h"

namespace clguard::test {
namespace {

void CL_CALLBACK Ignore(cl_event, cl_int, void*) {}

// A correct program then asks a marker's event for it.
void BorrowQueue(const Session& s) {
  cl_event event = s.Marker();
  size_t size = 0;
  cl_command_queue queue = nullptr;
  OK(clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(void*), &queue,
                    &size));
  OK(clReleaseEvent(event));
}

cl_command_buffer_khr RecordAddOne(const Session& s, cl_mem buffer) {
  cl_command_buffer_khr commands = s.CommandBuffer();
  cl_kernel kernel = s.Kernel("add_one");
  OK(SetArgument(kernel, 0, buffer));
  OK(EXTENSION(s, clCommandNDRangeKernelKHR)(commands, nullptr, nullptr, kernel,
                                             1, nullptr, &kItems, nullptr, 0,
                                             nullptr, nullptr, nullptr));
  OK(EXTENSION(s, clFinalizeCommandBufferKHR)(commands));
  OK(SetArgument(kernel, 0, cl_mem{}));
  OK(clReleaseKernel(kernel));
  return commands;
}

TEST(Progress, AChildsOlderUseDoesNotHideItsParents) {
  const Program program = [] {
    Session s;
    cl_mem parent = s.Buffer();
    cl_mem part = SubBuffer(parent);
    const auto fill = [&](cl_mem mem, cl_event after) {
      cl_event event = nullptr;
      OK(clEnqueueFillBuffer(s.queue, mem, &kFilled, sizeof kFilled, 0,
                             sizeof kFilled, after ? 1 : 0,
                             after ? &after : nullptr, &event));
      return event;
    };
    cl_event first = fill(part, nullptr);
    if (Parameter() == 1) s.queue = s.Queue();
    cl_event gate = s.UserEvent();
    fill(parent, gate);
    OK(clReleaseMemObject(parent));
    OK(clReleaseMemObject(part));
    OK(clWaitForEvents(1, &first));
    OK(Touch(parent));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
  };
  EXPECT_TRUE(Unchanged(program, {}, 0));
  EXPECT_TRUE(Unchanged(program, {}, 1));
}

TEST(Progress, ACommandBufferMayRunOnAnotherQueueOrAReleasedOne) {
  const Program program = [] {
    Session s;
    cl_command_buffer_khr commands = RecordAddOne(s, s.Buffer());
    const auto enqueue = EXTENSION(s, clEnqueueCommandBufferKHR);
    cl_command_queue other = s.Queue();
    if (Parameter() == 1) OK(clReleaseCommandQueue(s.queue));
    cl_event first = nullptr;
    OK(enqueue(0, nullptr, commands, 0, nullptr, &first));
    OK(enqueue(1, &other, commands, 1, &first, nullptr));
    OK(clReleaseEvent(first));
    OK(EXTENSION(s, clReleaseCommandBufferKHR)(commands));
  };
  for (const int released : {0, 1}) {
    const Result result = RunProgram(program, {}, released);
    EXPECT_TRUE(result.Rescued(""));
    EXPECT_EQ(result.Count("run add_one"), 2);
  }
}

TEST(Progress, ACommandBufferAloneMayNameAnArgument) {
  const Program program = [] {
    const Session s;
    cl_mem buffer = s.Buffer();
    cl_command_buffer_khr commands = RecordAddOne(s, buffer);
    OK(clReleaseMemObject(buffer));
    OK(EXTENSION(s, clEnqueueCommandBufferKHR)(0, nullptr, commands, 0, nullptr,
                                               nullptr));
    OK(clFinish(s.queue));
    OK(EXTENSION(s, clReleaseCommandBufferKHR)(commands));
    Await([&] { return Freed("buffer", buffer); });
  };
  EXPECT_TRUE(RunWithoutLayer(program).Aborted("kernel argument is dead"));
  EXPECT_TRUE(RunProgram(program).Rescued(""));
}

TEST(Progress, ADestructorCallbackEndsTheUseOfItsArray) {
  const Program program = [] {
    static std::atomic<bool> freed = false;
    constexpr size_t kUnmappedByFree = 40 << 20;
    Session s;
    void* const array = std::malloc(kUnmappedByFree);
    cl_mem buffer = s.Buffer(kBytes, array);
    OK(clSetMemObjectDestructorCallback(
        buffer,
        [](cl_mem, void* block) {
          std::free(block);
          freed = true;
        },
        array));
    s.SlowFill(buffer, 0);
    OK(clReleaseMemObject(buffer));
    OK(clFlush(s.queue));
    Await([] { return freed.load(); });
    s.queue = s.Queue();
    s.SlowFill(s.Buffer(), 20);
  };
  const Result result = RunProgram(program);
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Count("run slow_fill"), 2);
}

TEST(Progress, OnRusticlADestructorCallbackEndsNoUse) {
  const Result result = RunProgram(
      [] {
        const Session s;
        void* const array = std::malloc(80 << 20);  // Too large to hold back.
        cl_mem buffer = s.Buffer(kBytes, array);
        OK(clSetMemObjectDestructorCallback(
            buffer, [](cl_mem, void* block) { std::free(block); }, array));
        s.SlowFill(buffer, 0);
        OK(clReleaseMemObject(buffer));
        Await([&] { return Freed("buffer", buffer); });
      },
      Set("FAKECL_NAME", "rusticl") +
          Set("FAKECL_BUG", "frees-object-under-command"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.Count("run"), 0);
}

TEST(Progress, ACancelledCommandDoesNotHideEarlierWork) {
  const Program program = [] {
    const Session s;
    s.SlowFill(s.Buffer(), 150);
    cl_event gate = s.UserEvent();
    cl_event cancelled = s.Marker(gate);
    OK(clSetUserEventStatus(gate, CL_INVALID_OPERATION));
    Await([&] { return StatusOf(cancelled) < 0; });
    if (Parameter() == 1) OK(clReleaseCommandQueue(s.queue));
    if (Parameter() == 2) {
      cl_event later = s.Marker();
      OK(clWaitForEvents(1, &later));
    }
  };
  const Environment like_pocl = Quirk("eager,fails-ahead");
  EXPECT_EQ(RunWithoutLayer(program, like_pocl, 2).Count("run slow_fill"), 0);
  for (const int then : {0, 1, 2}) {
    const Result result = RunProgram(program, like_pocl, then);
    EXPECT_TRUE(result.Rescued("")) << then;
    EXPECT_TRUE(result.InOrder({"run slow_fill", "free context"})) << then;
  }
}

// One driver crashes when such a command has an event.
TEST(Progress, ACommandThatMayFailGetsNoEvent) {
  const Program program = [] {
    const Session s;
    const std::array gates = {s.UserEvent(), s.UserEvent()};
    OK(clEnqueueMarkerWithWaitList(s.queue, 2, gates.data(), nullptr));
    for (int i = 0; i < Parameter(); ++i) {
      OK(clSetUserEventStatus(gates[static_cast<size_t>(i)], -1));
    }
    Mark("exit");
  };
  for (const int failed : {0, 1, 2}) {
    const Result result = RunProgram(program, {}, failed);
    EXPECT_TRUE(result.Exited(0, failed == 0 ? "unset-user-event:2" : ""));
    EXPECT_EQ(result.Count("create event"), 0);
    EXPECT_EQ(result.Count("set user-event"), failed);
  }
}

// That driver also crashes if a marker comes before such a command.
TEST(Progress, OnIntelsCpuDriverNoMarkerComesBeforeAGate) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_mem buffer = s.Buffer();
        s.SlowFill(buffer, 20);
        s.SlowFill(buffer, 0, s.UserEvent());
      },
      Set("FAKECL_NAME", "Intel(R) OpenCL"));
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
  EXPECT_EQ(result.Count("run slow_fill"), 1);
  EXPECT_EQ(result.Count("call clEnqueueMarker"), 0);
}

TEST(Progress, GatesOnAQueueOutOfOrderShareOneMarker) {
  const Result result = RunProgram([] {
    Session s;
    s.queue = s.Queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel kernel = s.Kernel("nothing");
    OK(s.Launch(kernel));
    std::vector<cl_event> gates;
    while (gates.size() < 50) {
      OK(s.Launch(kernel, gates.emplace_back(s.UserEvent())));
    }
    for (cl_event gate : gates) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
  });
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Count("call clEnqueueMarker"), 1);
}

TEST(Progress, OutOfOrderAMarkerWaitsUntilTheLastHasEnded) {
  const Result result = RunProgram([] {
    Session s;
    s.queue = s.Queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel kernel = s.Kernel("nothing");
    OK(s.Launch(kernel));
    for (int round = 0; round < 20; ++round) {
      cl_event gate = s.UserEvent();
      OK(s.Launch(kernel, gate));
      OK(clSetUserEventStatus(gate, CL_COMPLETE));
    }
    OK(clFinish(s.queue));
  });
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Count("call clEnqueueMarker"), 1);
}

// It crashes if nobody has a reference to a cancelled command's event.
TEST(Progress, OnPoclTheMarkersOfAReleasedQueueOutlastTheirGate) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_kernel kernel = s.Kernel("nothing");
        const std::array gates = {s.UserEvent(), s.UserEvent()};
        for (cl_event gate : gates) OK(s.Launch(kernel, gate));
        OK(clReleaseCommandQueue(s.queue));
        MUST_EQ(Logged("call clReleaseEvent"), 0);
        for (cl_event gate : gates) OK(clSetUserEventStatus(gate, -1));
      },
      Set("FAKECL_NAME", "Portable Computing Language") + Quirk("eager"));
  EXPECT_TRUE(result.Rescued(""));
}

TEST(Progress, ACallbackThatNeverComesKeepsNothing) {
  const Program program = [] {
    const Session s;
    cl_event event = s.UserEvent();
    auto* const data = new int;
    OK(clSetEventCallback(event, CL_COMPLETE, Ignore, data));
    if (Parameter() == 1) OK(clSetUserEventStatus(event, -1));
    OK(clReleaseEvent(event));
    MUST_EQ(Logged("call clReleaseEvent"), 1);
    delete data;
    if (Parameter() == 1) MUST(Freed("user-event", event));
  };
  EXPECT_TRUE(Unchanged(program, Quirk("drops-callbacks"), 1));
  const Result unset = RunProgram(program, Quirk("drops-callbacks"), 0);
  EXPECT_TRUE(unset.Exited(0) && unset.err.empty()) << unset.err;
}

// While it runs, the kernel may signal the host, or wait for it.
TEST(Progress, AKernelOnSharedMemoryMayTalkWithTheHost) {
  const Program program = [] {
    static cl_int ordinary[kItems];
    const Session s;
    cl_mem buffer = s.Buffer();
    void* const source = std::calloc(1, kBytes);
    OK(clEnqueueWriteBuffer(s.queue, buffer, CL_FALSE, 0, kBytes, source, 0,
                            nullptr, nullptr));
    cl_kernel kernel = s.Kernel("add_one");
    OK(clSetKernelArgSVMPointer(kernel, 0,
                                Parameter() == 0 ? s.Usm() : ordinary));
    OK(s.Launch(kernel));
    const int waits = Logged("call clFlush");
    static cl_int result[kItems];
    OK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, kBytes, result, 0,
                           nullptr, nullptr));
    MUST_EQ(Logged("call clFlush"), waits);
    std::free(source);
    OK(clFinish(s.queue));
  };
  for (const char* setting : {"off", "guard", "block"}) {
    for (const int memory : {0, 1}) {
      EXPECT_TRUE(
          RunProgram(program, Set("CLGUARD_HOST_MEMORY", setting), memory)
              .Quiet())
          << setting << memory;
    }
  }
}

TEST(Progress, AnyArgumentMayBeReleasedBeforeTheLaunch) {
  const Program program = [] {
    const Session s;
    cl_kernel kernel = s.Kernel(Parameter() == 2 ? "add_one" : "others");
    if (Parameter() == 2) {
      cl_mem whole = s.Buffer();
      cl_mem part = SubBuffer(whole);
      OK(SetArgument(kernel, 0, part));
      OK(clReleaseMemObject(part));
      OK(clReleaseMemObject(whole));
    } else {
      cl_sampler sampler = s.Sampler();
      cl_mem image = s.Image();
      OK(SetArgument(kernel, 0, sampler));
      OK(SetArgument(kernel, 1, image));
      OK(clSetKernelArg(kernel, 2, 4, nullptr));
      OK(SetArgument(kernel, 3, s.DeviceQueue()));
      OK(Parameter() == 0 ? clReleaseSampler(sampler)
                          : clReleaseMemObject(image));
    }
    const size_t one = 1;
    OK(clEnqueueNDRangeKernel(s.queue, kernel, 1, nullptr, &one, nullptr, 0,
                              nullptr, nullptr));
    OK(clFinish(s.queue));
  };
  for (const int kind : {0, 1, 2}) {
    EXPECT_FALSE(RunWithoutLayer(program, {}, kind).Clean()) << kind;
    for (const Environment& driver : {Environment(), Quirk("no-arg-info")}) {
      EXPECT_TRUE(
          RunProgram(program, driver, kind).Rescued("use-after-release:1"))
          << kind;
    }
  }
}

TEST(WaitingDriver, AQueuesLastReleaseStillWaits) {
  const Program program = [] {
    static cl_int result[kItems];
    const Session s;
    cl_mem buffer = s.Buffer();
    std::jthread opener;
    cl_event gate = Parameter() == 2 ? s.UserEvent() : nullptr;
    if (Parameter() == 1) BorrowQueue(s);
    if (Parameter() == 3) RecordAddOne(s, s.Buffer());
    s.SlowFill(buffer, 30, gate);
    OK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, kBytes, result, 0,
                           nullptr, nullptr));
    if (gate != nullptr) {
      opener = std::jthread([=] {
        Await([] { return Logged("submit") != 0; });
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
      });
    }
    OK(clReleaseCommandQueue(s.queue));
    MUST_EQ(result[0], kFilled);
  };
  for (const int how : {0, 1, 2, 3}) {
    const Environment unknown = Quirk("release-waits");
    EXPECT_TRUE(RunProgram(program, unknown, how).Rescued("")) << how;
    EXPECT_TRUE(Unchanged(
        program,
        unknown + Set("FAKECL_NAME", "AMD Accelerated Parallel Processing"),
        how))
        << how;
  }
}

TEST(WaitingDriver, AReleaseThatCouldNeverEndIsPutOff) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_event gate = s.UserEvent();
        s.SlowFill(s.Buffer(), 0, gate);
        OK(clReleaseCommandQueue(s.queue));
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        MUST_EQ(Logged("run slow_fill"), 1);
      },
      Quirk("release-waits") +
          Set("FAKECL_NAME", "AMD Accelerated Parallel Processing"));
  EXPECT_TRUE(result.Rescued(""));
}

TEST(WaitingDriver, ABusyQueueThatABindingReleasesIsKept) {
  const Program program = [] {
    const Session s;
    BorrowQueue(s);
    OK(clReleaseCommandQueue(s.queue));
    Await([] { return Logged("free event") != 0; });
    cl_mem buffer = s.Buffer();
    s.SlowFill(buffer, 0);
    MUST_EQ(s.ReadFirst(buffer), kFilled);
  };
  EXPECT_FALSE(RunWithoutLayer(program, Quirk("release-waits")).Clean());
  EXPECT_TRUE(RunProgram(program, Quirk("release-waits"))
                  .Rescued("use-after-release:1"));
}

TEST(WaitingDriver, AFreeStillWaitsAndNeverOnTheDriversThread) {
  const Program program = [] {
    const Session s;
    void* const svm = s.Svm();
    cl_event gate = Parameter() == 1 ? s.UserEvent() : nullptr;
    cl_kernel kernel = s.Kernel("add_one");
    OK(clSetKernelArgSVMPointer(kernel, 0, svm));
    cl_event done = nullptr;
    OK(s.Launch(kernel, gate, &done));
    OK(clSetEventCallback(done, CL_COMPLETE, Ignore, nullptr));
    clSVMFree(s.context, svm);
    if (gate == nullptr) return MUST_EQ(Logged("run add_one"), 1);
    OK(clFlush(s.queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    Await([] { return Logged("free svm") == 1; });
  };
  EXPECT_TRUE(RunWithoutLayer(program, Quirk("release-waits")).Clean());
  for (const int gated : {0, 1}) {
    EXPECT_TRUE(RunProgram(program, Quirk("release-waits"), gated)
                    .Rescued("free-in-use:1"))
        << gated;
  }
}

TEST(WaitingDriver, AFreeDoesNotWaitPastTheBudget) {
  const Result result = RunProgram(
      [] {
        const Session s;
        void* const svm = s.Svm();
        OK(clEnqueueSVMUnmap(s.queue, svm, 0, nullptr, nullptr));
        for (int i = 0; i < 60; ++i) s.SlowFill(s.Buffer(), 1000);
        clSVMFree(s.context, svm);
      },
      Budget("100ms") + NoLeakCheck());
  EXPECT_TRUE(result.Exited(0, "free-in-use:1 unfinished-work:1"));
}

}  // namespace
}  // namespace clguard::test
