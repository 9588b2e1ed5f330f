// The exit sequence, as the driver's log and the report show it.

#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/api/kinds.h"
#include "tests/api/run.h"

namespace clguard::test {
namespace {

// What a program shares with its exit handler.
Session* late_session = nullptr;
cl_mem late_buffer = nullptr;
cl_event late_gate = nullptr;
cl_event late_event = nullptr;

// `handler` is older than the driver, so without the layer it outlives it.
Session& StartWithHandler(void (*handler)()) {
  std::atexit(handler);
  late_session = new Session;
  late_buffer = late_session->Buffer();
  return *late_session;
}

void MarkHandler() { Mark("handler"); }

void CL_CALLBACK MarkCallback(cl_event, cl_int, void*) { Mark("callback"); }

void LeaveShortWork() {
  const Session& s = StartWithHandler(MarkHandler);
  OK(clSetEventCallback(s.SlowFill(late_buffer, 30), CL_COMPLETE, MarkCallback,
                        nullptr));
}

// Far longer than a test may take.
void EnqueueLongWork(const Session& s) {
  for (int i = 0; i < 100; ++i) s.SlowFill(late_buffer, 2000);
  OK(clFlush(s.queue));
}

TEST(Sequence, DrainOutliveFreeDestructors) {
  const Environment saves = Set("FAKECL_EXIT_MESSAGE", "trace saved");
  EXPECT_EQ(RunWithoutLayer(LeaveShortWork).Count("run slow_fill"), 0);
  const Result result = RunProgram(LeaveShortWork, saves);
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_TRUE(
      result.InOrder({"run slow_fill", "mark callback", "mark handler",
                      "free context", "exit code-generator", "exit compiler",
                      "exit runtime", "exit library"}));
  EXPECT_EQ(result.Count("exit"), 4);
  EXPECT_EQ(result.out, "trace saved\n");
  EXPECT_EQ(result.Field("/notices/0/kind"), "work-at-exit");
  for (const char* step :
       {"drain", "outlive", "free", "driver-destructors", "absorb"}) {
    EXPECT_EQ(result.Step(step), "done") << step;
  }
}

TEST(Sequence, FreesChildrenFirst) {
  const Result result = RunProgram([] {
    Session s;
    s.Release();
    s.device = SubDevice(SubDevice(s.device));
    s.context = s.Context();
    s.queue = s.Queue();
    s.Svm();
    cl_mem buffer = s.Buffer();
    s.Map(buffer);
    SubBuffer(buffer);
    s.Sampler();
    clCreateKernel(s.Program(), "fill", nullptr);
    s.CommandBuffer();
    s.UserEvent();
  });
  EXPECT_TRUE(result.Quiet());
  // The layer's markers are events too, so the user event stands for them.
  Result late = result;
  late.log.erase(late.log.begin(),
                 std::find_if(late.log.begin(), late.log.end(),
                              [](const std::string& line) {
                                return line.starts_with("create user-event");
                              }));
  EXPECT_TRUE(late.InOrder(
      {"free mapping", "free command-buffer", "free user-event", "free kernel",
       "free program", "free sampler", "free sub-buffer", "free buffer",
       "free svm", "free queue", "free context", "exit runtime"}));
  EXPECT_TRUE(
      late.InOrder({"call clReleaseCommandBufferKHR", "call clReleaseKernel",
                    "call clReleaseProgram", "call clReleaseSampler",
                    "call clReleaseMemObject", "call clSVMFree",
                    "call clReleaseCommandQueue", "call clReleaseContext"}));
}

TEST(Sequence, FreesChildrenFirstEvenIfTheDriverKeepsNoParent) {
  EXPECT_TRUE(RunProgram(
                  [] {
                    Session s;
                    for (const Maker& maker : Makers()) {
                      if (!maker.IsSharedWithGraphics()) maker.make(s);
                    }
                    s.Buffer(kBytes, s.Svm());
                    s.Usm();
                    s.device = SubDevice(SubDevice(s.device));
                    s.context = s.Context();
                    s.Queue();
                  },
                  Set("FAKECL_BUG", "child-does-not-keep-parent"))
                  .Quiet());
}

TEST(Sequence, LeavesWhatIsSharedWithAGraphicsApi) {
  const Program program = [] {
    Session s;
    s.Buffer();
    const cl_context_properties with_gl[] = {CL_GL_CONTEXT_KHR, 1, 0};
    s.context = clCreateContext(Parameter() == 0 ? with_gl : nullptr, 1,
                                &s.device, nullptr, nullptr, nullptr);
    s.queue = s.Queue();
    s.SlowFill(Parameter() == 0
                   ? s.Buffer()
                   : clCreateFromGLBuffer(s.context, 0, 1, nullptr),
               0);
    OK(clFinish(s.queue));
  };
  for (int way : {0, 1}) {
    const Result result =
        RunProgram(program, Quirk("window-closes-at-exit"), way);
    EXPECT_TRUE(result.Exited(0));
    for (const char* line :
         {"free buffer", "left buffer", "free context", "left context"}) {
      EXPECT_EQ(result.Count(line), 1) << line;
    }
  }
}

TEST(Sequence, LeavesAMappedBufferWhoseQueueIsGoneUnlessAsked) {
  const Program program = [] {
    const Session s;
    s.Map(s.Buffer());
    s.Release();
    if (Parameter() == 1) OK(LAYER(clguard_shutdown)());
  };
  const Result result = RunProgram(program);
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(
      result.Count("call clEnqueueUnmap") + result.Count("call clReleaseMem"),
      0);
  EXPECT_TRUE(RunProgram(program, {}, 1).Quiet());
}

TEST(Sequence, TheDriversOwnThreadFinishesFreeingBeforeItsDestructors) {
  const Program program = [] {
    const Session s;
    cl_mem buffer = s.Buffer();
    switch (Parameter()) {
      case 0:  // The layer's unmap ends it.
        OK(clReleaseSampler(s.Sampler()));
        OK(clSetMemObjectDestructorCallback(
            buffer, [](cl_mem, void*) {}, nullptr));
        s.Map(buffer);
        return OK(clReleaseMemObject(buffer));
      case 1:
        return OK(clSetMemObjectDestructorCallback(
            buffer, [](cl_mem, void*) {}, nullptr));
      default:
        return OK(clSetContextDestructorCallback(
            s.context, [](cl_context, void*) {}, nullptr));
    }
  };
  for (const char* delay : {"FAKECL_CALLBACK_MS", "FAKECL_DESTROY_MS"}) {
    for (int object = 0; object < 3; ++object) {
      const Result result = RunProgram(
          program, Quirk("late-destructors") + Set(delay, "5"), object);
      EXPECT_TRUE(result.Quiet()) << delay << object;
      ASSERT_EQ(result.Field("/shutdown/2/step"), "free");
      // On a loaded machine the layer may rightly lose patience first.
      if (std::stod(result.Field("/shutdown/2/milliseconds")) >= 100) continue;
      EXPECT_TRUE(result.InOrder({"destroyed", "exit runtime"}))
          << delay << object;
    }
  }
}

TEST(Sequence, FreeingRunsNoCallbackOfTheProgram) {
  const Result result = RunProgram([] {
    Session s;
    s.context = clCreateContext(
        nullptr, 1, &s.device,
        [](const char*, const void*, size_t, void*) { Mark("error"); }, nullptr,
        nullptr);
    s.queue = s.Queue();
    OK(clSetContextDestructorCallback(
        s.context, [](cl_context, void*) { Mark("context"); }, nullptr));
    OK(clSetMemObjectDestructorCallback(
        s.Buffer(), [](cl_mem, void*) { Mark("buffer"); }, nullptr));
    OK(clSetProgramReleaseCallback(
        s.Program(), [](cl_program, void*) { Mark("program"); }, nullptr));
  });
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Count("mark"), 0);
}

TEST(Sequence, FreeingWaitsForTheCallbackOfACancelledCommand) {
  const Result result = RunProgram(
      [] {
        static cl_event gate = nullptr;
        const Session& s =
            StartWithHandler([] { OK(clSetUserEventStatus(gate, -1)); });
        gate = s.UserEvent();
        OK(clSetEventCallback(
            s.Marker(gate), CL_COMPLETE, [](cl_event, cl_int, void*) {},
            nullptr));
      },
      Set("FAKECL_CALLBACK_MS", "10"));
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.Count("mark"), 0);
}

TEST(Sequence, UnflushedLateWorkIsReportedAndNothingIsFreed) {
  const Result result = RunProgram([] {
    StartWithHandler([] {
      late_session->SlowFill(late_buffer, 0);
      Mark("handler");
    });
  });
  EXPECT_TRUE(result.Exited(0, "unfinished-work:1"));
  EXPECT_EQ(result.Count("run slow_fill"), 0);
  EXPECT_EQ(result.Count("free queue") + result.Count("free buffer"), 0);
  EXPECT_EQ(result.Step("free"), "skipped");
}

TEST(Sequence, FlushedLateWorkEndsBeforeTheFree) {
  const Result result = RunProgram([] {
    StartWithHandler([] {
      late_session->SlowFill(late_buffer, 30);
      OK(clFlush(late_session->queue));
    });
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_TRUE(result.InOrder({"run slow_fill", "free buffer"}));
}

TEST(Drain, FlushesEveryQueueBeforeItWaitsOnAny) {
  const Result result = RunProgram([] {
    Session first;
    Session second = first;
    second.queue = first.Queue();
    cl_mem buffer = first.Buffer();
    first.SlowFill(buffer, 0,
                   second.SlowFill(buffer, 0, first.SlowFill(buffer, 0)));
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Count("run slow_fill"), 3);
}

TEST(Drain, DoesNotTrustClFinish) {
  const Result result = RunProgram(
      [] {
        const Session& s = StartWithHandler(MarkHandler);
        s.SlowFill(late_buffer, 50);
        OK(clFlush(s.queue));
        OK(clFinish(s.queue));
      },
      Quirk("early-finish") + Set("FAKECL_NAME", "rusticl"));
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_TRUE(result.InOrder({"run slow_fill", "mark handler"}));
}

TEST(Drain, WaitsAfterABlockingWriteThatReturnsEarly) {
  const Result result = RunProgram(
      [] {
        const Session& s = StartWithHandler(MarkHandler);
        s.SlowFill(late_buffer, 100);
        OK(clEnqueueWriteBuffer(s.queue, late_buffer, CL_TRUE, 0,
                                sizeof kFilled, &kFilled, 0, nullptr, nullptr));
      },
      Quirk("early-write") + Set("FAKECL_NAME", "Intel(R) OpenCL"));
  EXPECT_TRUE(result.Quiet());
  EXPECT_TRUE(result.InOrder({"run slow_fill", "mark handler"}));
}

TEST(Drain, CoversReleasedAndOutOfOrderQueuesAndSkipsDeviceQueues) {
  const Result result = RunProgram([] {
    Session& s = StartWithHandler(MarkHandler);
    s.DeviceQueue();
    OK(clReleaseEvent(s.SlowFill(late_buffer, 30)));
    OK(clReleaseCommandQueue(s.queue));
    s.queue = s.Queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    s.SlowFill(s.Buffer(), 60);
    s.SlowFill(s.Buffer(), 0);
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Count("run slow_fill"), 3);
  EXPECT_TRUE(result.InOrder({"run slow_fill", "mark handler"}));
  EXPECT_EQ(result.Count("error clF") + result.Count("error clEnqueue"), 0);
}

void CL_CALLBACK ExtendChain(cl_event, cl_int, void*) {
  static int links = 0;
  Pause(5);
  if (++links == 5) return Mark("callback");
  OK(clSetEventCallback(late_session->SlowFill(late_buffer, 1), CL_COMPLETE,
                        ExtendChain, nullptr));
}

TEST(Drain, RepeatsUntilCallbacksEnqueueNoMore) {
  const Result result = RunProgram([] {
    OK(clSetEventCallback(StartWithHandler(MarkHandler).Marker(), CL_COMPLETE,
                          ExtendChain, nullptr));
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Count("run slow_fill"), 4);
  EXPECT_TRUE(result.InOrder({"mark callback", "mark handler"}));
}

void SlowMark() {
  Pause(40);
  Mark("callback");
}

TEST(Drain, WaitsForEveryKindOfCallback) {
  for (int kind = 0; kind < 6; ++kind) {
    const Result result = RunProgram(
        [] {
          const Session& s = StartWithHandler(MarkHandler);
          const auto built = [](cl_program, void*) { SlowMark(); };
          void* svm = s.Svm();
          cl_program part = s.Source();
          switch (Parameter()) {
            case 0:
              return OK(
                  clBuildProgram(part, 0, nullptr, nullptr, built, nullptr));
            case 1:
              return MUST(clLinkProgram(s.context, 0, nullptr, nullptr, 1,
                                        &part, built, nullptr,
                                        nullptr) != nullptr);
            case 2:
              return OK(clEnqueueNativeKernel(
                  s.queue, [](void*) { SlowMark(); }, nullptr, 0, 0, nullptr,
                  nullptr, 0, nullptr, nullptr));
            case 3:
              return OK(clEnqueueSVMFree(
                  s.queue, 1, &svm,
                  [](cl_command_queue, cl_uint, void**, void*) { SlowMark(); },
                  nullptr, 0, nullptr, nullptr));
            case 4:
              return OK(clSetEventCallback(
                  s.Marker(), CL_COMPLETE,
                  [](cl_event, cl_int, void*) { SlowMark(); }, nullptr));
            default:
              OK(clSetMemObjectDestructorCallback(
                  late_buffer, [](cl_mem, void*) { SlowMark(); }, nullptr));
              s.SlowFill(late_buffer, 10);
              OK(clReleaseMemObject(late_buffer));
          }
        },
        Quirk("late-destructors") + Set("FAKECL_BUILD_MS", "10"), kind);
    EXPECT_TRUE(result.Rescued("")) << kind;
    EXPECT_TRUE(result.InOrder({"mark callback", "mark handler"})) << kind;
  }
}

TEST(Drain, WaitsForACallInProgressOnAnotherThread) {
  const Program program = [] {
    StartWithHandler(MarkHandler);
    std::thread([] {
      late_session->Program();
      Await([] { return false; });
    }).detach();
    Await([] { return Logged("call clBuildProgram") == 1; });
    Pause(20);
  };
  EXPECT_TRUE(RunProgram(program, Set("FAKECL_BUILD_MS", "200")).Rescued(""));
}

TEST(Drain, LetsAThreadGoOnSoThatAHandlerCanJoinIt) {
  static std::atomic<int> rounds = 0;
  static std::atomic<bool> stop = false;
  static std::thread* worker = nullptr;
  EXPECT_TRUE(RunProgram([] {
                StartWithHandler([] {
                  Await([seen = rounds.load()] { return rounds > seen + 1; });
                  stop = true;
                  worker->join();
                });
                worker = new std::thread([] {
                  for (; !stop; ++rounds)
                    MUST_EQ(late_session->ReadFirst(late_buffer), 0);
                });
                Await([] { return rounds > 0; });
              }).Rescued(""));
}

TEST(Drain, HoldsOtherThreadsCallsUntilItEnds) {
  static std::atomic<int> calls = 0;
  const Result result = RunProgram([] {
    const Session& s = StartWithHandler(MarkHandler);
    // Nothing flushes this before the drain does.
    OK(clEnqueueNativeKernel(
        s.queue,
        [](void*) {
          const int before = calls;
          Pause(50);
          MUST(calls <= before + 1);
          Mark("callback");
        },
        nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
    std::thread([] {
      for (;; ++calls) {
        Touch(late_buffer);
        Pause(1);
      }
    }).detach();
    Await([] { return calls > 0; });
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_TRUE(result.InOrder({"mark callback", "mark handler"}));
}

TEST(Drain, HappensWhenAnotherThreadCallsExit) {
  const Result result = RunProgram([] {
    std::thread([] {
      const Session s;
      // Newer than the layer's first handler, older than the launch.
      std::atexit(MarkHandler);
      s.SlowFill(s.Buffer(), 30);
      std::exit(3);
    }).join();
  });
  EXPECT_TRUE(result.Exited(3));
  EXPECT_TRUE(result.InOrder(
      {"run slow_fill", "mark handler", "free context", "exit runtime"}));
}

TEST(Drain, DoesNotHappenWhenAThreadEnds) {
  EXPECT_TRUE(RunProgram([] {
                std::thread([] {
                  StartWithHandler(MarkHandler).SlowFill(late_buffer, 0);
                }).join();
                MUST_EQ(Logged("call clFlush") + Logged("run"), 0);
                OK(clFinish(late_session->queue));
              }).Quiet());
}

TEST(Drain, IsSkippedWhenACallbackCallsExit) {
  const Result result = RunProgram(
      [] {
        const Session& s = StartWithHandler(MarkHandler);
        cl_event event = s.Marker();
        OK(clWaitForEvents(1, &event));
        EnqueueLongWork(s);
        clSetEventCallback(
            event, CL_COMPLETE, [](cl_event, cl_int, void*) { std::exit(4); },
            nullptr);
      },
      Budget("100ms"));
  EXPECT_TRUE(result.Exited(4));
  EXPECT_EQ(result.Step("drain"), "skipped");
}

TEST(Drain, WaitsForNothingIfAReadsTargetIsGone) {
  const Result result = RunProgram(
      [] {
        const Session& s = StartWithHandler(MarkHandler);
        EnqueueLongWork(s);
        // Far below the frames that exit will use.
        cl_int targets[4096];
        OK(clEnqueueReadBuffer(s.queue, late_buffer, CL_FALSE, 0, kBytes,
                               targets, 0, nullptr, nullptr));
      },
      Budget("inf"));
  EXPECT_TRUE(result.Exited(0, "unfinished-work:1"));
}

TEST(Drain, DropsACallbackWhoseDataWasInAReturnedFrame) {
  const Result result = RunProgram([] {
    const Session& s = StartWithHandler(MarkHandler);
    char data[16384];  // Its start is far below the frames that exit will use.
    OK(clSetEventCallback(s.SlowFill(late_buffer, 10), CL_COMPLETE,
                          MarkCallback, data));
  });
  EXPECT_TRUE(result.Rescued("dropped-callback:1"));
  EXPECT_EQ(result.Count("run slow_fill"), 1);
  EXPECT_EQ(result.Count("mark callback"), 0);
}

TEST(Drain, EndsWhenACallbackThatItSetsOffCallsExit) {
  const Result result = RunProgram(
      [] {
        OK(clSetEventCallback(
            StartWithHandler(MarkHandler).SlowFill(late_buffer, 10),
            CL_COMPLETE, [](cl_event, cl_int, void*) { std::exit(0); },
            nullptr));
      },
      Budget("inf"));
  EXPECT_TRUE(result.Clean()) << result;
  EXPECT_EQ(result.Count("mark handler"), 1);
}

TEST(Drain, FindsNothingAfterSeveralThreadsBlockingReads) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    cl_mem buffer = s.Buffer();
    std::jthread readers[4];
    for (std::jthread& reader : readers) {
      reader = std::jthread([&] {
        for (int i = 0; i < 200; ++i) s.ReadFirst(buffer);
      });
    }
  }));
}

TEST(Drain, LandsAReadIntoAStatic) {
  static cl_int target = 0;
  EXPECT_TRUE(
      RunProgram([] {
        const Session& s = StartWithHandler([] { MUST_EQ(target, kFilled); });
        s.SlowFill(late_buffer, 30);
        OK(clEnqueueReadBuffer(s.queue, late_buffer, CL_FALSE, 0, sizeof target,
                               &target, 0, nullptr, nullptr));
      }).Rescued(""));
}

void GateWork(void (*handler)()) {
  const Session& s = StartWithHandler(handler);
  late_gate = s.UserEvent();
  late_event = s.SlowFill(late_buffer, 0, late_gate);
}

TEST(UserEvents, AHandlerMayStillSetOne) {
  const Result result = RunProgram(
      [] {
        GateWork([] {
          OK(clSetUserEventStatus(late_gate, CL_COMPLETE));
          MUST_EQ(late_session->ReadFirst(late_buffer), kFilled);
        });
      },
      Budget("inf"));
  EXPECT_TRUE(result.Rescued(""));
}

TEST(UserEvents, OneThatNobodySetsIsNamedAndLeft) {
  const Result result = RunProgram(
      [] {
        GateWork(MarkHandler);
        Session other = *late_session;
        other.queue = other.Queue();
        other.SlowFill(late_buffer, 0, late_event);
        OK(clReleaseEvent(late_gate));
        OK(clReleaseEvent(late_event));
      },
      Budget("inf"));
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
  EXPECT_TRUE(result.InOrder({"mark handler", "exit runtime"}));
  EXPECT_EQ(result.Count("set user-event"), 0);
  EXPECT_EQ(result.Count("run slow_fill"), 0);
}

TEST(UserEvents, WorkBesideGatedWorkIsDrained) {
  const Result result = RunProgram([] {
    Session& s = StartWithHandler(MarkHandler);
    s.SlowFill(s.Buffer(), 30);
    s.Marker(s.UserEvent());
    s.queue = s.Queue();
    s.SlowFill(s.Buffer(), 30);
  });
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
  EXPECT_EQ(result.Count("run slow_fill"), 2);
  EXPECT_TRUE(result.InOrder({"run slow_fill", "mark handler"}));
}

TEST(UserEvents, ALateWaitOnOneEndsAfterABudget) {
  const Result result = RunProgram(
      [] {
        GateWork([] {
          MUST_EQ(clWaitForEvents(1, &late_event),
                  CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
          Mark("handler");
        });
      },
      Budget("200ms"));
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
  EXPECT_TRUE(result.Said("clguard: unset-user-event"));
  EXPECT_EQ(result.Count("mark handler"), 1);
}

TEST(UserEvents, ALateWaitThatIsBrokenOffNeverSucceeds) {
  const Result result = RunProgram(
      [] {
        GateWork([] {
          cl_int value = 0;
          MUST(clEnqueueReadBuffer(late_session->queue, late_buffer, CL_TRUE, 0,
                                   sizeof value, &value, 1, &late_gate,
                                   nullptr) < 0);
        });
      },
      Budget("200ms") + Quirk("cancelled-wait-succeeds"));
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
}

// Until the layer has named the call that is waiting.
void AwaitSlowCallNotice() {
  const std::string log = std::getenv("FAKECL_LOG") + std::string(".layer");
  OK(LAYER(clguard_set_option)("log", log.c_str()));
  Await([&] {
    return ReadFile(log).find("slow-call: clEnqueueReadBuffer") !=
           std::string::npos;
  });
}

TEST(UserEvents, AWorkerMaySetOneLongAfterTheBudget) {
  static std::thread* worker = nullptr;
  const Result result = RunProgram(
      [] {
        GateWork([] {
          MUST_EQ(late_session->ReadFirst(late_buffer), kFilled);
          worker->join();
        });
        worker = new std::thread([] {
          AwaitSlowCallNotice();
          Pause(200);
          OK(clSetUserEventStatus(late_gate, CL_COMPLETE));
        });
      },
      Budget("200ms"));
  EXPECT_TRUE(result.Exited(0));
}

TEST(Outlive, ACallThatOutlastsTheBudgetIsNamedWhileItWaits) {
  const Result result = RunProgram(
      [] {
        StartWithHandler([] {
          OK(clEnqueueNativeKernel(
              late_session->queue, [](void*) { AwaitSlowCallNotice(); },
              nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
          late_session->ReadFirst(late_buffer);
        });
      },
      Budget("200ms"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.Field("/notices/0/kind"), "slow-call");
}

TEST(UserEvents, AThreadBlockedOnOneDoesNotHoldUpTheExit) {
  const Result result = RunProgram(
      [] {
        GateWork(MarkHandler);
        std::thread([] {
          clWaitForEvents(1, &late_event);
          Await([] { return false; });
        }).detach();
        Await([] { return Logged("call clWaitForEvents") == 1; });
      },
      Budget("inf"));
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
}

TEST(TimeBudget, OnceSpentNothingIsFreedOrDestroyedAndTheStatusIsKept) {
  for (const char* budget : {"100ms", "0"}) {
    const Result result = RunProgram(
        [] {
          EnqueueLongWork(StartWithHandler([] {
            OK(Touch(late_buffer));
            std::printf("handler");
          }));
          std::exit(7);
        },
        Budget(budget));
    EXPECT_TRUE(result.Exited(7, "unfinished-work:1")) << budget;
    EXPECT_EQ(result.out, "handler");
    EXPECT_EQ(result.Count("free buffer") + result.Count("exit"), 0);
    EXPECT_EQ(result.Step("drain"), "timed-out");
    EXPECT_EQ(result.Step("free"), "skipped");
    EXPECT_EQ(result.Step("driver-destructors"), "skipped");
  }
}

TEST(TimeBudget, CoversACallbackThatNeverReturns) {
  EXPECT_TRUE(
      RunProgram(
          [] {
            OK(clSetEventCallback(
                Session().Marker(), CL_COMPLETE,
                [](cl_event, cl_int, void*) { Await([] { return false; }); },
                nullptr));
          },
          Budget("100ms"))
          .Exited(0, "unfinished-work:1"));
}

TEST(TimeBudget, IsOneForAllSteps) {
  const Result result = RunProgram(
      [] {
        StartWithHandler([] {
          late_session->SlowFill(late_buffer, 1900);
          OK(clFlush(late_session->queue));
        }).SlowFill(late_buffer, 1900);
      },
      Budget("2s") + NoLeakCheck());
  EXPECT_TRUE(result.Exited(0, "unfinished-work:1"));
}

TEST(TimeBudget, CoversAReleaseThatNeverReturns) {
  const Result result = RunProgram([] { Session().Sampler(); },
                                   Quirk("hang-in-release") + Budget("300ms"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.Step("free"), "timed-out");
}

TEST(Watchdog, LetsAHealthyTeardownTakeFiveSeconds) {
  const Result result =
      RunProgram([] { Session().Buffer(); },
                 Budget("1s") + Set("FAKECL_TEARDOWN_MS", "5000") +
                     Set("FAKECL_EXIT_MESSAGE", "trace saved"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.out, "trace saved\n");
}

TEST(Watchdog, CutsShortATeardownThatHangs) {
  const Result result = RunProgram(
      [] {
        Session().Buffer();
        std::printf("still in stdio's buffer");
        std::exit(5);
      },
      Quirk("hang-at-exit") + Budget("500ms"));
  EXPECT_TRUE(result.Exited(5, "unfinished-work:1"));
  EXPECT_EQ(result.out, "still in stdio's buffer");
  EXPECT_EQ(result.Step("driver-destructors"), "timed-out");
}

TEST(ExitSetting, DrainLeavesTheObjects) {
  const Result result =
      RunProgram(LeaveShortWork, Set("CLGUARD_EXIT", "drain"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_TRUE(result.InOrder(
      {"run slow_fill", "mark handler", "exit runtime", "left buffer"}));
  EXPECT_EQ(result.Step("free"), "skipped");
}

TEST(ExitSetting, AbandonWaitsForNothing) {
  const Result result = RunProgram(
      [] {
        EnqueueLongWork(
            StartWithHandler([] { OK(clReleaseMemObject(late_buffer)); }));
      },
      Set("CLGUARD_EXIT", "abandon") + Budget("inf"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.Step("drain"), "skipped");
  EXPECT_EQ(result.Count("free context"), 0);
}

void ReleaseLate() {
  StartWithHandler([] {
    OK(clReleaseMemObject(late_buffer));
    late_session->Release();
    Mark("handler");
  }).SlowFill(late_buffer, 30);
}

TEST(Outlive, ALateReleaseIsNoFinding) {
  EXPECT_TRUE(
      RunWithoutLayer(ReleaseLate).Aborted("after the driver's teardown"));
  EXPECT_TRUE(RunProgram(ReleaseLate).Rescued(""));
}

TEST(Outlive, OnOclgrindALateCallsCallbackRunsOnTheCallingThread) {
  static std::thread::id called_on;
  EXPECT_TRUE(RunProgram(
                  [] {
                    StartWithHandler([] {
                      OK(clReleaseMemObject(late_buffer));
                      MUST(called_on == std::this_thread::get_id());
                    });
                    OK(clSetMemObjectDestructorCallback(
                        late_buffer,
                        [](cl_mem, void*) {
                          called_on = std::this_thread::get_id();
                          late_session->Release();
                        },
                        nullptr));
                  },
                  Set("FAKECL_NAME", "Oclgrind"))
                  .Quiet());
}

TEST(Outlive, OnlyOclgrindsCallsMoveToAnotherThread) {
  const Program program = [] {
    std::atexit([] { OK(Touch(late_buffer)); });
    for (const Session& s : {Session(0), Session(1)}) {
      char name[64] = {};
      OK(clGetPlatformInfo(s.platform, CL_PLATFORM_NAME, sizeof name, name,
                           nullptr));
      if ((name == std::string("Oclgrind")) == (Parameter() == 1))
        late_buffer = s.Buffer();
    }
  };
  const Environment both =
      FakeDriver("both") + Quirk("one-thread") + Set("FAKECL_NAME", "Oclgrind");
  EXPECT_TRUE(RunProgram(program, both, 0).Quiet());
  EXPECT_TRUE(RunProgram(program, both, 1).Aborted("another thread"));
}

TEST(Outlive, AnUnflushedUnmapIsNoFinding) {
  static void* mapped = nullptr;
  const Result result = RunProgram([] {
    mapped = StartWithHandler([] {
               OK(clEnqueueUnmapMemObject(late_session->queue, late_buffer,
                                          mapped, 0, nullptr, nullptr));
             }).Map(late_buffer);
  });
  EXPECT_TRUE(result.Exited(0));
  EXPECT_EQ(result.err, "");
}

TEST(Outlive, ObserveNamesTheLateCall) {
  const Result result = RunProgram(
      [] { StartWithHandler([] { clReleaseMemObject(late_buffer); }); },
      Mode("observe"));
  EXPECT_TRUE(result.Aborted("after the driver's teardown"));
  EXPECT_EQ(result.Findings(), "late-call:1");
}

TEST(Outlive, AFirstCallDuringExitPassesThrough) {
  const Result result = RunProgram([] {
    std::atexit([] {
      const Session s;
      cl_mem buffer = s.Buffer();
      OK(clRetainMemObject(buffer));
      s.SlowFill(buffer, 0);
      MUST_EQ(s.ReadFirst(buffer), kFilled);
    });
  });
  EXPECT_TRUE(result.Clean()) << result;
  EXPECT_EQ(result.Count("call clRetainMemObject"), 1);
  EXPECT_EQ(result.Count("exit runtime"), 1);
}

TEST(Fallback, DrainsOnceFreesNothingAndAbsorbsLateReleases) {
  const Result result = RunProgram(ReleaseLate, Set("CLGUARD_HOOKS", "off"));
  EXPECT_TRUE(result.Exited(0));
  EXPECT_TRUE(result.InOrder({"run slow_fill", "exit compiler", "exit runtime",
                              "left buffer", "mark handler"}));
  EXPECT_EQ(result.Field("/hooks/active"), "false");
  EXPECT_NE(result.Field("/hooks/reason"), "");
}

TEST(Fallback, ForwardsOtherLateCalls) {
  EXPECT_TRUE(RunProgram([] { StartWithHandler([] { Touch(late_buffer); }); },
                         Set("CLGUARD_HOOKS", "off"))
                  .Aborted("clGetMemObjectInfo called after"));
}

TEST(OtherLayers, AboveAndBelowOutliveTheFree) {
  const std::string logging = LoggingLayerPath();
  const Result below =
      RunProgram(LeaveShortWork,
                 WithLayers({logging, LayerPath(), PassThroughLayerPath()}));
  EXPECT_TRUE(below.Rescued(""));
  EXPECT_NE(below.out.find(" " + std::to_string(below.Count("call clRelease")) +
                           " releases"),
            std::string::npos)
      << below;

  const Result above =
      RunProgram(LeaveShortWork,
                 WithLayers({PassThroughLayerPath(), LayerPath(), logging}));
  EXPECT_TRUE(above.Rescued(""));
  EXPECT_NE(above.out.find(" 2 releases"), std::string::npos) << above;
}

TEST(OtherLayers, OneAboveOutlivesALateRelease) {
  EXPECT_TRUE(
      RunProgram(ReleaseLate, WithLayers({LayerPath(), LoggingLayerPath()}))
          .Rescued(""));
}

}  // namespace
}  // namespace clguard::test
