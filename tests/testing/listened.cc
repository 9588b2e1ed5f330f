// Tests under the listener. Those that it must fail are named "Bad...", and the
// suite Scopes tests the C API itself.

#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "docs/examples/gtest/buffers_test.cc"

namespace {

class Judged : public Buffers {
 protected:
  void TearDown() override {
    if (member != nullptr) clReleaseMemObject(member);
  }

  static cl_mem Make() {
    return clCreateBuffer(context, 0, 64, nullptr, nullptr);
  }
  static void ReleaseTwice() {
    cl_mem buffer = Make();
    clReleaseMemObject(buffer);
    clReleaseMemObject(buffer);
  }
  static cl_command_queue MakeQueue() {
    cl_device_id device = nullptr;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device,
                     nullptr);
    return clCreateCommandQueue(context, device, 0, nullptr);
  }

  cl_mem member = nullptr;
};

TEST_F(Judged, BadDoubleRelease) { ReleaseTwice(); }

TEST_F(Judged, ReleasedInTearDown) { member = Make(); }

TEST_F(Judged, BadRetainOfTheSuitesContext) { clRetainContext(context); }

TEST_F(Judged, BadMapping) {
  cl_command_queue queue = MakeQueue();
  member = Make();
  clEnqueueMapBuffer(queue, member, CL_TRUE, CL_MAP_READ, 0, 64, 0, nullptr,
                     nullptr, nullptr);
  clReleaseCommandQueue(queue);
}

TEST_F(Judged, BadLeakOnAnotherThread) { std::thread(Make).join(); }

TEST_F(Judged, BadAssertion) {
  cl_mem buffer = Make();
  ASSERT_FALSE(buffer);
  clReleaseMemObject(buffer);
}

TEST_F(Judged, SkippedBeforeItsRelease) {
  Make();
  GTEST_SKIP();
}

TEST_F(Judged, ExpectsACreationToFail) {
  EXPECT_EQ(clCreateBuffer(context, 0, 0, nullptr, nullptr), nullptr);
}

TEST_F(Judged, ExpectsANullHandleToBeRefused) {
  EXPECT_EQ(clRetainMemObject(nullptr), CL_INVALID_MEM_OBJECT);
}

// The fake driver's `fill` sets an element for each work-item.
class SharedQueue : public Judged {
 protected:
  static void SetUpTestSuite() {
    Judged::SetUpTestSuite();
    queue = MakeQueue();
    buffer = Make();
  }
  static void TearDownTestSuite() {
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    Judged::TearDownTestSuite();
  }

  static inline cl_command_queue queue = nullptr;
  static inline cl_mem buffer = nullptr;
};

TEST_F(SharedQueue, BadOverrunWithNoWait) {
  const char* source = "kernel void fill(global int* out, int value) {}";
  cl_program program =
      clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "fill", nullptr);
  const cl_int value = 1;
  const std::size_t items = 17;
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof value, &value);
  clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr,
                         nullptr);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
}

TEST_F(SharedQueue, Waits) { EXPECT_EQ(clFinish(queue), CL_SUCCESS); }

TEST_F(Judged, Kept) {
  const clguard::GTestKeeps keeps;
  Make();
}

TEST_F(Judged, BadDoubleReleaseWhileKeeping) {
  const clguard::GTestKeeps keeps;
  ReleaseTwice();
}

TEST_F(Judged, ReleasedByACallbackThatComesLate) {
  cl_command_queue queue = MakeQueue();
  cl_event marker = nullptr;
  clEnqueueMarkerWithWaitList(queue, 0, nullptr, &marker);
  clSetEventCallback(
      marker, CL_COMPLETE,
      [](cl_event, cl_int, void* buffer) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        clReleaseMemObject(static_cast<cl_mem>(buffer));
      },
      Make());
  clFinish(queue);
  clReleaseEvent(marker);
  clReleaseCommandQueue(queue);
}

class BadSuite : public Buffers {
 protected:
  static void TearDownTestSuite() {}
};

TEST_F(BadSuite, Innocent) {}

class Scopes : public Judged {
 protected:
  using Kinds = std::vector<std::string>;

  static Kinds End(std::int64_t scope) {
    Kinds kinds;
    const std::int64_t count = clguard_scope_end(
        scope,
        [](const char* kind, const char*, void* list) {
          static_cast<Kinds*>(list)->emplace_back(kind);
        },
        &kinds);
    EXPECT_EQ(count, std::ssize(kinds));
    return kinds;
  }
};

TEST_F(Scopes, TheNewestAnswersAndTheyEndInAnyOrder) {
  const std::int64_t older = clguard_scope_begin();
  cl_mem buffer = Make();
  const std::int64_t newer = clguard_scope_begin();
  ReleaseTwice();
  EXPECT_EQ(End(older), Kinds{"leak"});
  clReleaseMemObject(buffer);
  EXPECT_EQ(End(newer), Kinds{"double-release"});
}

TEST_F(Scopes, ARepeatCountsInEachScope) {
  for (int round = 0; round < 3; ++round) {
    const std::int64_t scope = clguard_scope_begin();
    ReleaseTwice();
    EXPECT_EQ(End(scope), Kinds{"double-release"});
  }
}

TEST_F(Scopes, ReleasingAnOlderObjectHidesNoLeak) {
  cl_mem older = Make();
  const std::int64_t scope = clguard_scope_begin();
  clReleaseMemObject(older);
  Make();
  EXPECT_EQ(End(scope), Kinds{"leak"});
  EXPECT_EQ(clguard_finding_count("leak"), 0);
}

TEST_F(Scopes, AnObjectMayGoInANewerOne) {
  const std::int64_t older = clguard_scope_begin();
  cl_mem buffer = Make();
  const std::int64_t newer = clguard_scope_begin();
  clReleaseMemObject(buffer);
  EXPECT_EQ(End(newer), Kinds{});
  EXPECT_EQ(End(older), Kinds{});
}

TEST_F(Scopes, OnlyAnOpenOneCanEnd) {
  const std::int64_t scope = clguard_scope_begin();
  EXPECT_EQ(clguard_scope_end(scope, nullptr, nullptr), 0);
  for (const std::int64_t bad : {scope, scope + 1000, std::int64_t{0}}) {
    EXPECT_EQ(clguard_scope_end(bad, nullptr, nullptr),
              CLGUARD_INVALID_ARGUMENT);
    EXPECT_STREQ(clguard_last_error(), "that scope is not open");
  }
}

}  // namespace
