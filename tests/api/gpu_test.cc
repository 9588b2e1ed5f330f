// What a GPU driver would feel: on the fake one with their habits, and on
// Intel's own in simulation.

#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "tests/api/run.h"

namespace clguard::test {
namespace {

Environment GpuHabits() {
  return Quirk("batches,status-flushes,destructors-wait,events-keep-objects");
}

void ReadInto(const Session& s, cl_mem buffer, void* target,
              cl_event* event = nullptr) {
  OK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, sizeof(cl_int), target,
                         0, nullptr, event));
}

void ReadIntoUnmappedMemory() {
  const Session s;
  constexpr size_t kSize = 1 << 20;
  void* target = mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cl_event event = nullptr;
  ReadInto(s, s.Buffer(), target, &event);
  OK(munmap(target, kSize));
}

TEST(GpuHabits, TheReleaseOfABusyBufferDoesNotWait) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_event gate = s.UserEvent();
        cl_int host[kItems];
        for (cl_mem buffer :
             {s.Buffer(), s.Buffer(8 << 20), s.Buffer(kBytes, host)}) {
          OK(clReleaseEvent(s.SlowFill(buffer, 0, gate)));
          OK(clReleaseMemObject(buffer));
        }
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clFinish(s.queue));
        Await([] { return Logged("free buffer") == 3; });
      },
      GpuHabits()));
}

TEST(GpuHabits, BatchesAreTheSame) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_mem buffer = s.Buffer();
        std::vector<cl_int> targets(500);
        std::vector<cl_event> events(targets.size());
        for (size_t i = 0; i < targets.size(); ++i) {
          ReadInto(s, buffer, &targets[i], i % 2 == 0 ? &events[i] : nullptr);
          OK(clReleaseMemObject(s.Buffer()));
        }
        std::printf("%d batches", Logged("submit"));
        for (size_t i = 0; i < targets.size(); i += 2)
          OK(clWaitForEvents(1, &events[i]));
        OK(clFinish(s.queue));
        MUST_EQ(Logged("call clGetEventInfo"), 0);
      },
      GpuHabits()));
}

TEST(GpuHabits, ReleasedBuffersDoNotPileUp) {
  static std::atomic<int> done = 0;
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_int target = 0;
        for (int round = 1; round <= 20; ++round) {
          cl_mem buffer = s.Buffer(1 << 20);
          cl_event event = nullptr;
          ReadInto(s, buffer, &target, &event);
          OK(clSetEventCallback(
              event, CL_COMPLETE,
              [](cl_event finished, cl_int, void*) {
                OK(clReleaseEvent(finished));
                ++done;
              },
              nullptr));
          OK(clFlush(s.queue));
          Await([=] { return done == round; });
          OK(clReleaseMemObject(buffer));
          // With no further call.
          Await([=] { return Logged("free buffer") == round; });
        }
      },
      GpuHabits()));
}

TEST(GpuHabits, AContextEndsWhenACallbackReleasesItsLastEvent) {
  static std::atomic<int> called = 0;
  static std::atomic<int> gone = 0;
  EXPECT_TRUE(Unchanged(
      [] {
        for (int round = 1; round <= 200; ++round) {
          const Session s;
          OK(clSetContextDestructorCallback(
              s.context, [](cl_context, void*) { ++gone; }, nullptr));
          OK(clSetEventCallback(
              s.Marker(), CL_COMPLETE,
              [](cl_event finished, cl_int, void*) {
                OK(clReleaseEvent(finished));
                ++called;
              },
              nullptr));
          OK(clFlush(s.queue));
          while (called != round) std::this_thread::yield();
          s.Release();
          Await([=] { return gone == round; });
        }
      },
      Quirk("late-destructors,events-keep-objects")));
}

TEST(GpuHabits, NothingIsAskedAboutAReadWhoseTargetIsGone) {
  const Result result = RunProgram(ReadIntoUnmappedMemory, GpuHabits());
  EXPECT_TRUE(result.Exited(0, "free-in-use:1 unfinished-work:1"));
  EXPECT_EQ(result.Count("call clGetEventInfo") + result.Count("submit"), 0);
}

class IntelGpu : public testing::Test {
 protected:
  void SetUp() override {
    const auto found = FindDriver("intel-gpu");
    if (!found) GTEST_SKIP() << "Intel's GPU driver is not installed";
    driver = *found;
  }

  Environment driver;
};

cl_program Build(const Session& s, const char* source) {
  cl_program program = s.Source(source);
  OK(clBuildProgram(program, 0, nullptr, "-cl-opt-disable", nullptr, nullptr));
  return program;
}

TEST_F(IntelGpu, TheReleaseOfABusyBufferDoesNotWait) {
  const Program program = [] {
    const Session s;
    cl_kernel kernel = clCreateKernel(
        Build(s, "kernel void k(global int* p) { ++*p; }"), "k", nullptr);
    cl_mem buffer = s.Buffer(8 << 20);
    OK(SetArgument(kernel, 0, buffer));
    // Any destructor callback makes this driver wait.
    if (Parameter() == 1)
      OK(clSetMemObjectDestructorCallback(
          buffer, [](cl_mem, void*) {}, nullptr));
    OK(s.Launch(kernel));
    std::printf("<");
    OK(clReleaseMemObject(buffer));
    std::printf(">");
    OK(clFinish(s.queue));
  };
  const Environment logs = driver + Set("LogWaitingForCompletion", "1");
  const auto waits = [&](int with_callback) {
    const Result result = RunProgram(program, logs, with_callback);
    EXPECT_TRUE(result.Exited(0));
    return result.out.find("<>") == std::string::npos;
  };
  EXPECT_FALSE(waits(0));
  EXPECT_TRUE(waits(1));
}

TEST_F(IntelGpu, AReadWhoseTargetIsGoneIsNeverSubmitted) {
  EXPECT_TRUE(RunProgram(ReadIntoUnmappedMemory, driver)
                  .Exited(0, "free-in-use:1 unfinished-work:1"));
}

TEST_F(IntelGpu, ReleasedKernelsGiveBackTheirPrivateMemory) {
  const Program program = [] {
    const auto peak_kib = [] {
      rusage usage = {};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_maxrss;
    };
    const Session s;
    cl_program built = Build(s, R"(kernel void k(global int* p) {
      int scratch[256];
      for (int i = 0; i < 256; ++i) scratch[i] = p[i];
      *p = scratch[*p];
    })");
    cl_mem buffer = s.Buffer();
    const auto cycle = [&] {
      cl_kernel kernel = clCreateKernel(built, "k", nullptr);
      OK(SetArgument(kernel, 0, buffer));
      OK(s.Launch(kernel));
      OK(clFinish(s.queue));
      OK(clReleaseKernel(kernel));
    };
    cycle();
    const auto before = peak_kib();
    for (int i = 0; i < 60; ++i) cycle();
    MUST(peak_kib() - before < 64 << 10);
  };
  EXPECT_TRUE(RunProgram(program, driver).Exited(0));
}

TEST_F(IntelGpu, ALookupLeavesProtectionOn) {
  const Program program = [] {
    const Session s;
    s.LookUp("clEnqueueNDCountKernelINTEL");
    s.LookUp("clCreateTracingHandleINTEL");
    cl_context stale = s.Context();
    OK(clReleaseContext(stale));
    cl_context fresh = s.Context();
    OK(clReleaseContext(stale));
    OK(clReleaseContext(fresh));
  };
  const Result result = RunProgram(program, driver);
  EXPECT_TRUE(result.Exited(0, "double-release:1"));
  EXPECT_EQ(result.Field("/drivers/0/frees/seen"), "true");
}

}  // namespace
}  // namespace clguard::test
