// Counting: every kind of object in every mode, and the correct programs that a
// simpler tracker would break.

#include <atomic>
#include <sstream>
#include <thread>

#include "tests/api/kinds.h"
#include "tests/api/run.h"

namespace clguard::test {
namespace {

// The object that Parameter() chooses.
struct Subject {
  cl_int Retain() const { return maker.family->retain(session, handle); }
  cl_int Release() const { return maker.family->release(session, handle); }
  cl_int Use() const { return maker.family->Use(session, handle); }
  cl_uint Count() const { return maker.family->Count(session, handle); }

  const Maker& maker = Makers()[static_cast<size_t>(Parameter())];
  const cl_int invalid = maker.family->invalid;
  const Session session{};
  void* const handle = maker.make(session);
};

class EveryKind : public testing::TestWithParam<int> {
 protected:
  Result Run(Program program, const Environment& environment = {}) {
    return RunProgram(program, environment, GetParam());
  }
  const std::string kind = Makers()[static_cast<size_t>(GetParam())].kind;
};

INSTANTIATE_TEST_SUITE_P(
    , EveryKind, testing::Range(0, static_cast<int>(Makers().size())),
    [](const auto& test) {
      return Makers()[static_cast<size_t>(test.param)].name;
    });

TEST_P(EveryKind, CountsAsTheDriverDoes) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Subject object;
        MUST_EQ(object.Count(), 1);
        OK(object.Retain());
        OK(object.Retain());
        MUST_EQ(object.Count(), 3);
        OK(object.Release());
        OK(object.Release());
        MUST_EQ(object.Count(), 1);
        OK(object.Use());
        OK(object.Release());
        object.session.Release();
      },
      Mode("strict") + Set("CLGUARD_LEAKS", "1"), GetParam()));
}

TEST_P(EveryKind, IsCountedOnceAndFreedAtExit) {
  const Result result = Run([] {
    const Subject object;
    const int calls = Logged("call clRetain") + Logged("call clRelease");
    OK(object.Retain());
    OK(object.Retain());
    OK(object.Release());
    MUST_EQ(Logged("call clRetain") + Logged("call clRelease"), calls);
  });
  const bool stays =
      Makers()[static_cast<size_t>(GetParam())].IsSharedWithGraphics();
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(result.Count("left"), stays ? 2 : 0);
  const bool session_has_one = kind == "context" || kind == "queue";
  EXPECT_EQ(result.Field("/objects/" + kind + "/live"),
            session_has_one ? "2" : "1");
}

TEST_P(EveryKind, ProtectSwallowsAReleaseAndRefusesAUse) {
  const Result result = Run([] {
    const Subject object;
    OK(object.Release());
    OK(object.Release());
    MUST_EQ(object.Use(), object.invalid);
    MUST_EQ(object.Retain(), object.invalid);
  });
  EXPECT_TRUE(result.Rescued("double-release:1 use-after-release:2"));
  EXPECT_EQ(result.Field("/findings/0/object"), kind);
}

TEST_P(EveryKind, StrictRefusesBoth) {
  EXPECT_TRUE(Run(
                  [] {
                    const Subject object;
                    OK(object.Release());
                    MUST_EQ(object.Release(), object.invalid);
                    MUST_EQ(object.Use(), object.invalid);
                  },
                  Mode("strict"))
                  .Rescued("double-release:1 use-after-release:1"));
}

TEST_P(EveryKind, ObserveReportsBeforeTheCrash) {
  const Result result = Run(
      [] {
        const Subject object;
        OK(object.Release());
        object.Release();
      },
      Mode("observe") + Reuse("pool"));
  EXPECT_TRUE(result.Aborted("is dead"));
  EXPECT_EQ(result.Findings(), "double-release:1");
}

TEST(Modes, ObserveReportsAUseAndForwardsIt) {
  const Result result = RunProgram(
      [] {
        cl_mem buffer = Session().Buffer();
        OK(clReleaseMemObject(buffer));
        Touch(buffer);
      },
      Mode("observe") + Reuse("pool"));
  EXPECT_TRUE(result.Aborted("clGetMemObjectInfo"));
  EXPECT_EQ(result.Findings(), "use-after-release:1");
}

TEST(Modes, ObserveForwardsEveryRetainAndLeavesExitAlone) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_mem buffer = s.Buffer();
        for (int i = 0; i < 3; ++i) OK(clRetainMemObject(buffer));
        OK(clReleaseMemObject(buffer));
        OK(clRetainDevice(s.device));
        OK(clReleaseDevice(s.device));
      },
      Mode("observe"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.Count("call clRetainMemObject"), 3);
  EXPECT_EQ(result.Count("call clReleaseMemObject"), 1);
  EXPECT_EQ(result.Count("call clRetainDevice"), 1);
  EXPECT_EQ(result.Count("call clReleaseDevice"), 1);
  EXPECT_EQ(result.Count("left"), 3);
}

TEST(Modes, OffIsNoLayer) {
  const Program program = [] { ReleaseBufferTwice(Session()); };
  EXPECT_TRUE(RunWithoutLayer(program).Aborted("is dead"));
  const Result result = RunProgram(program, Mode("off"));
  EXPECT_TRUE(result.Aborted("is dead"));
  EXPECT_TRUE(result.Said("clguard", 0));
}

TEST(Modes, AHandleNeverSeenIsForwarded) {
  for (const char* mode : {"protect", "strict", "observe"}) {
    const Result result = RunProgram(
        [] {
          const Session s;
          // Enough of an object for the loader to reach the driver.
          void* stranger = *reinterpret_cast<void**>(s.context);
          auto* buffer = reinterpret_cast<cl_mem>(&stranger);
          MUST_EQ(clRetainMemObject(buffer), CL_INVALID_MEM_OBJECT);
          MUST_EQ(Touch(buffer), CL_INVALID_MEM_OBJECT);
          MUST_EQ(clReleaseMemObject(buffer), CL_INVALID_MEM_OBJECT);
          MUST_EQ(clReleaseMemObject(nullptr), CL_INVALID_MEM_OBJECT);
        },
        Mode(mode));
    EXPECT_TRUE(result.Exited(0)) << mode;
    EXPECT_EQ(result.Count("error cl"), result.Count("error clGet") + 2)
        << mode;
  }
}

// The same for each thing that can keep an object whose count is zero.
struct Kept {
  const Family* family;
  void* handle;
};

Kept KeepAtZero(const Session& s) {
  switch (Parameter()) {
    case 0: {
      cl_mem buffer = s.Buffer();
      SubBuffer(buffer);
      return {&kMemories, buffer};
    }
    case 1: {
      cl_mem buffer = s.Buffer();
      s.Image(buffer);
      return {&kMemories, buffer};
    }
    case 2: {
      cl_program program = s.Program();
      clCreateKernel(program, "fill", nullptr);
      return {&kPrograms, program};
    }
    case 3: {
      cl_device_id device = SubDevice(s.device);
      s.Context(device);
      return {&kDevices, device};
    }
    case 4: {
      cl_device_id device = SubDevice(s.device);
      SubDevice(device);
      return {&kDevices, device};
    }
    case 5:
      return {&kContexts, s.context};
    case 6:
      s.CommandBuffer();
      return {&kQueues, s.queue};
    case 7: {
      OK(clReleaseSampler(s.Sampler()));  // Shows that frees can be seen.
      cl_mem buffer = s.Buffer();
      s.Map(buffer);
      return {&kMemories, buffer};
    }
    default:
      return {};
  }
}

class KeptAtZero : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, KeptAtZero, testing::Range(0, 8));

TEST_P(KeptAtZero, WorksAndARetainRevivesIt) {
  const Program program = [] {
    const Session s;
    const auto [family, handle] = KeepAtZero(s);
    OK(family->release(s, handle));
    OK(family->Use(s, handle));
    OK(family->retain(s, handle));
    MUST_EQ(family->Count(s, handle), 1);
    OK(family->release(s, handle));
  };
  EXPECT_TRUE(Unchanged(program, {}, GetParam()));
  EXPECT_TRUE(RunProgram(program, Mode("strict"), GetParam())
                  .Rescued("use-after-release:2"));
  EXPECT_TRUE(RunProgram(program, Mode("observe"), GetParam())
                  .Exited(0, "use-after-release:2"));
}

TEST_P(KeptAtZero, ASurplusReleaseIsSwallowed) {
  const Program program = [] {
    const Session s;
    const auto [family, handle] = KeepAtZero(s);
    OK(family->release(s, handle));
    OK(family->release(s, handle));
    OK(family->Use(s, handle));
  };
  EXPECT_TRUE(
      RunWithoutLayer(program, {}, GetParam()).Aborted("surplus release"));
  EXPECT_TRUE(RunProgram(program, {}, GetParam()).Rescued("double-release:1"));
}

TEST(KeptByACommand, WorksUntilTheCommandEnds) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    cl_event gate = s.UserEvent();
    cl_mem buffer = s.Buffer();
    cl_event filled = s.SlowFill(buffer, 0, gate);
    OK(clReleaseMemObject(buffer));
    OK(clReleaseEvent(filled));
    OK(clReleaseCommandQueue(s.queue));
    OK(Touch(buffer));
    MUST(StatusOf(filled) > CL_COMPLETE);
    OK(clRetainMemObject(buffer));
    OK(clRetainCommandQueue(s.queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    MUST_EQ(s.ReadFirst(buffer), kFilled);
  }));
}

TEST(Parents, DieWithTheirLastChild) {
  EXPECT_TRUE(RunProgram([] {
                const Session s;
                cl_mem parent = s.Buffer();
                cl_mem child = SubBuffer(parent);
                s.Release();
                OK(clReleaseMemObject(parent));
                OK(clReleaseMemObject(child));
                MUST(Freed("context", s.context));
                MUST_EQ(Touch(parent), CL_INVALID_MEM_OBJECT);
                MUST_EQ(kContexts.Use(s, s.context), CL_INVALID_CONTEXT);
              }).Rescued("use-after-release:2"));
}

TEST(Parents, ASubDeviceOutlivesAContextThatDoesNotHoldIt) {
  const Program program = [] {
    Session s;
    s.device = SubDevice(s.device);
    s.context = s.Context();
    OK(clReleaseDevice(s.device));
    OK(Touch(s.Buffer()));
  };
  EXPECT_TRUE(RunWithoutLayer(program, Quirk("context-drops-sub-device"))
                  .Aborted("is dead"));
  EXPECT_TRUE(RunProgram(program, Quirk("context-drops-sub-device")).Quiet());
}

TEST(Parents, AQueriedContextThatWasNeverRetainedSurvivesItsRelease) {
  EXPECT_TRUE(RunProgram([] {
                const Session s;
                OK(clReleaseContext(Info<cl_context>(
                    clGetCommandQueueInfo, s.queue, CL_QUEUE_CONTEXT)));
                MUST_EQ(s.ReadFirst(s.Buffer()), 0);
                s.Release();
              }).Rescued("double-release:1"));
}

TEST(RootDevices, RetainAndReleaseNeverReachTheDriver) {
  const Program program = [] {
    const Session s;
    OK(clRetainDevice(s.device));
    for (int i = 0; i < 3; ++i) OK(clReleaseDevice(s.device));
    cl_mem buffer = s.Buffer();
    s.SlowFill(buffer, 1);
    MUST_EQ(s.ReadFirst(buffer), kFilled);
  };
  const Environment old = Set("FAKECL_VERSION", "1.1");
  for (const Environment& driver : {old, old + Set("FAKECL_TABLE", "short"),
                                    Set("FAKECL_BUG", "root-device-release")}) {
    EXPECT_FALSE(RunWithoutLayer(program, driver).Clean());
    for (const char* mode : {"protect", "strict"}) {
      const Result result = RunProgram(program, driver + Mode(mode));
      EXPECT_TRUE(result.Quiet());
      EXPECT_EQ(result.Count("call clRetainDevice") +
                    result.Count("call clReleaseDevice"),
                0);
      EXPECT_EQ(result.Field("/root_device_releases"), "3");
    }
  }
}

TEST(RootDevices, OneFromAQueryOrAnExtensionIsARootToo) {
  const Result result = RunProgram(
      [] {
        cl_context context = clCreateContextFromType(
            nullptr, CL_DEVICE_TYPE_CPU, nullptr, nullptr, nullptr);
        auto* device =
            Info<cl_device_id>(clGetContextInfo, context, CL_CONTEXT_DEVICES);
        OK(clReleaseDevice(device));
        OK(reinterpret_cast<decltype(&clReleaseDeviceEXT)>(
            clGetExtensionFunctionAddress("clReleaseDeviceEXT"))(device));
      },
      Set("FAKECL_VERSION", "1.1"));
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Count("call clReleaseDevice"), 0);
}

TEST(OldDrivers, TheLayersOwnCallsStayInsideTheTable) {
  for (const char* version : {"1.1", "1.2", "2.0"}) {
    const Result result = RunProgram(
        [] {
          const Session s;
          ReleaseBufferTwice(s);
          const Session other;
          other.Map(other.Buffer());
          s.SlowFill(s.Buffer(), 20);
          s.Release();
        },
        Set("FAKECL_VERSION", version) + Set("FAKECL_TABLE", "short"));
    EXPECT_TRUE(result.Rescued("double-release:1")) << version;
    EXPECT_EQ(result.Count("run slow_fill"), 1) << version;
  }
}

TEST(OldDrivers, SubDevicesGoThroughTheFamilyThatMadeThem) {
  const Result result = RunProgram(
      [] {
        const Session s;
        const auto create = reinterpret_cast<decltype(&clCreateSubDevicesEXT)>(
            clGetExtensionFunctionAddress("clCreateSubDevicesEXT"));
        const cl_device_partition_property_ext halves[] = {
            CL_DEVICE_PARTITION_EQUALLY_EXT, 2, 0};
        cl_device_id devices[2] = {};
        OK(create(s.device, halves, 2, devices, nullptr));
        OK(clRetainDevice(devices[0]));
        OK(clReleaseDevice(devices[1]));
      },
      Set("FAKECL_VERSION", "1.1") + Set("FAKECL_TABLE", "short"));
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Count("call clReleaseDeviceEXT"), 2);
}

TEST(ReferenceCounts, IncludeWhatTheDriverAdds) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_mem buffer = s.Buffer();
        cl_mem child = SubBuffer(buffer);
        OK(clRetainMemObject(buffer));
        MUST_EQ(kMemories.Count(s, buffer), 3);
        OK(clReleaseMemObject(child));
        MUST_EQ(kMemories.Count(s, buffer), 2);
        OK(clReleaseSampler(s.Sampler()));
        OK(clReleaseKernel(s.Kernel("fill")));
        MUST_EQ(kContexts.Count(s, s.context), 3);
        MUST_EQ(kDevices.Count(s, s.device), 1);
        size_t size = 0;
        OK(clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, 0, nullptr,
                              &size));
        MUST_EQ(size, sizeof(cl_uint));
      },
      Quirk("total-counts")));
}

TEST(SameHandleTwice, TheDefaultDeviceQueue) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_command_queue queue = s.DeviceQueue();
        MUST(s.DeviceQueue() == queue);
        MUST_EQ(kQueues.Count(s, queue), 2);
        OK(clSetDefaultDeviceCommandQueue(s.context, s.device, queue));
        OK(clReleaseCommandQueue(queue));
        MUST_EQ(kQueues.Count(s, queue), 1);
        OK(clReleaseCommandQueue(queue));
        MUST(Info<cl_command_queue>(clGetCommandQueueInfo, s.queue,
                                    CL_QUEUE_DEVICE_DEFAULT) == nullptr);
        MUST_EQ(kQueues.Count(s, s.DeviceQueue()), 1);
      },
      Mode("strict")));
}

TEST(SameHandleTwice, SubDevicesOfOnePartition) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_device_id device = SubDevice(s.device);
        MUST(SubDevice(s.device) == device);
        MUST_EQ(kDevices.Count(s, device), 2);
        OK(clReleaseDevice(device));
        OK(kDevices.Use(s, device));
        OK(clReleaseDevice(device));
        MUST_EQ(kDevices.Count(s, SubDevice(s.device)), 1);
      },
      Mode("strict") + Quirk("same-sub-devices")));
}

TEST(SameHandleTwice, TwoMapsOfOnePointer) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    cl_mem buffer = s.Buffer();
    void* pointer = s.Map(buffer);
    MUST(s.Map(buffer) == pointer && s.Map(buffer) == pointer);
    OK(clEnqueueUnmapMemObject(s.queue, buffer, pointer, 0, nullptr, nullptr));
    OK(clFinish(s.queue));
  }));
}

TEST(SameHandleTwice, AContextThatListsADeviceTwice) {
  EXPECT_TRUE(Unchanged(
      [] {
        cl_device_id device = SubDevice(Session().device);
        const cl_device_id twice[] = {device, device};
        OK(clReleaseContext(
            clCreateContext(nullptr, 2, twice, nullptr, nullptr, nullptr)));
        MUST_EQ(
            Info<cl_uint>(clGetDeviceInfo, device, CL_DEVICE_REFERENCE_COUNT),
            1);
        OK(clReleaseDevice(device));
      },
      Mode("strict")));
}

TEST(FailedCalls, ALinkThatFailsStillGivesAProgram) {
  const Result result = RunProgram([] {
    const Session s;
    cl_program part = s.Source("undefined");
    cl_int status = 0;
    cl_program linked = clLinkProgram(s.context, 0, nullptr, nullptr, 1, &part,
                                      nullptr, nullptr, &status);
    MUST_EQ(status, CL_LINK_PROGRAM_FAILURE);
    OK(kPrograms.Use(s, linked));
    OK(clReleaseProgram(linked));
    OK(clReleaseProgram(linked));
  });
  EXPECT_TRUE(result.Rescued("double-release:1"));
}

TEST(FailedCalls, AnEnqueueThatFailsGivesNoEvent) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    cl_event old = s.Marker();
    cl_event event = old;
    cl_int value = 0;
    MUST_EQ(clEnqueueReadBuffer(s.queue, s.Buffer(), CL_FALSE, kBytes, 4,
                                &value, 0, nullptr, &event),
            CL_INVALID_VALUE);
    MUST_EQ(s.Launch(s.Kernel("fill"), nullptr, &event),
            CL_INVALID_KERNEL_ARGS);
    MUST(event == old);
    OK(clFinish(s.queue));
    MUST_EQ(kEvents.Count(s, old), 1);
  }));
}

TEST(FailedCalls, NullListsGetTheDriversAnswer) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    MUST_EQ(clEnqueueMarkerWithWaitList(s.queue, 2, nullptr, nullptr),
            CL_INVALID_EVENT_WAIT_LIST);
    MUST_EQ(clWaitForEvents(1, nullptr), CL_INVALID_VALUE);
    MUST_EQ(
        clEnqueueMigrateMemObjects(s.queue, 1, nullptr, 0, 0, nullptr, nullptr),
        CL_INVALID_VALUE);
    MUST_EQ(clEnqueueSVMFree(s.queue, 1, nullptr, nullptr, nullptr, 0, nullptr,
                             nullptr),
            CL_INVALID_VALUE);
    MUST_EQ(clSetEventCallback(s.UserEvent(), CL_COMPLETE, nullptr, nullptr),
            CL_INVALID_VALUE);
    MUST_EQ(clSetMemObjectDestructorCallback(s.Buffer(), nullptr, nullptr),
            CL_INVALID_VALUE);
    MUST_EQ(clEnqueueNativeKernel(s.queue, nullptr, nullptr, 0, 0, nullptr,
                                  nullptr, 0, nullptr, nullptr),
            CL_INVALID_VALUE);
    cl_int status = 0;
    MUST(clCreateImage(s.context, 0, &kImageFormat, nullptr, nullptr,
                       &status) == nullptr);
    MUST_EQ(status, CL_INVALID_IMAGE_DESCRIPTOR);
  }));
}

TEST(FailedCalls, CountOnlyCallsCreateNothing) {
  const Result result = RunProgram([] {
    const Session s;
    cl_uint count = 0;
    OK(clCreateKernelsInProgram(s.Program(), 0, nullptr, &count));
    MUST_EQ(count, 6);
    const cl_device_partition_property units[] = {CL_DEVICE_PARTITION_EQUALLY,
                                                  1, 0};
    OK(clCreateSubDevices(s.device, units, 0, nullptr, &count));
    MUST_EQ(count, 4);
    MUST_EQ(LAYER(clguard_live_count)("kernel") +
                LAYER(clguard_live_count)("sub-device"),
            0);
    // What lies past the last one made is not a handle.
    std::vector<cl_device_id> devices(8,
                                      reinterpret_cast<cl_device_id>(&count));
    OK(clCreateSubDevices(s.device, units, 8, devices.data(), nullptr));
  });
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Field("/objects/sub-device/created"), "4");
}

TEST(Queues, EveryReleaseFlushes) {
  for (int retains : {0, 1}) {
    EXPECT_TRUE(Unchanged(
        [] {
          const Session s;
          if (Parameter() == 1) OK(clRetainCommandQueue(s.queue));
          cl_event filled = s.SlowFill(s.Buffer(), 1);
          OK(clReleaseCommandQueue(s.queue));
          Await([=] { return StatusOf(filled) == CL_COMPLETE; });
          OK(clWaitForEvents(1, &filled));
        },
        {}, retains));
  }
}

TEST(Queues, AReleaseDoesNotWait) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    cl_event gate = s.UserEvent();
    cl_event marker = s.Marker(gate);
    s.Release();
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &marker));
  }));
}

TEST(Vendors, TwoAreKeptApart) {
  const Result result = RunProgram(
      [] {
        for (const Session& s : {Session(0), Session(1)}) {
          ReleaseBufferTwice(s);
          s.Usm();
          s.Semaphore();
          s.SlowFill(s.Buffer(), 10);
        }
      },
      FakeDriver("both"));
  EXPECT_TRUE(result.Rescued("double-release:2"));
  Result second = result;
  second.log = result.second_log;
  for (const Result& vendor : {result, second}) {
    EXPECT_TRUE(vendor.InOrder({"run slow_fill", "free semaphore", "free usm",
                                "free context", "exit runtime"}));
  }
}

TEST(Threads, OfManyLastReleasesOneSucceeds) {
  const Result result = RunProgram(
      [] {
        const Session s;
        std::vector<cl_mem> buffers(500);
        for (cl_mem& buffer : buffers) buffer = s.Buffer();
        std::atomic<size_t> successes = 0;
        std::thread threads[4];
        for (std::thread& thread : threads) {
          thread = std::thread([&] {
            for (cl_mem buffer : buffers)
              successes += clReleaseMemObject(buffer) == CL_SUCCESS ? 1 : 0;
          });
        }
        for (std::thread& thread : threads) thread.join();
        MUST_EQ(successes, buffers.size());
      },
      Mode("strict"));
  EXPECT_TRUE(result.Rescued("double-release:1500"));
}

class Seeds : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, Seeds, testing::Range(1, 7));

TEST_P(Seeds, LegalSequencesGetTheSameAnswers) {
  const Environment driver =
      GetParam() % 2 == 0 ? Quirk("eager,late-destructors") + Reuse("any")
                          : Quirk("");
  EXPECT_TRUE(Unchanged(RunLegalSequences, driver, GetParam()));
}

// Their commands do race, and read what nothing wrote. tests/validate judges
// that.
TEST_P(Seeds, LegalSequencesPassValidation) {
  const Result result =
      RunProgram(RunLegalSequences,
                 Set("CLGUARD_VALIDATE", "on") + Mode("strict"), GetParam());
  EXPECT_TRUE(result.Clean()) << result;
  std::istringstream findings(result.Findings());
  for (std::string each; findings >> each;) {
    EXPECT_TRUE(each.starts_with("uninitialised-read:") ||
                each.starts_with("unordered-access:"))
        << each;
  }
}

TEST_P(Seeds, IllegalSequencesNeverReachTheDriver) {
  // No model can say what a stale handle means once its address is in use.
  const Environment driver =
      Reuse("never") + Quirk(GetParam() % 2 == 0 ? "eager" : "");
  EXPECT_FALSE(
      RunWithoutLayer(RunIllegalSequences, driver, GetParam()).Clean());
  const Result result = RunProgram(RunIllegalSequences, driver, GetParam());
  ASSERT_FALSE(result.out.empty()) << result;
  EXPECT_TRUE(result.Rescued(Lines(result.out).back()));
}

}  // namespace
}  // namespace clguard::test
