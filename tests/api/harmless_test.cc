// Under default settings, the drain must not let abandoned work touch what has
// gone, and watching for that must not change the process.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>

#include "tests/api/run.h"

namespace clguard::test {
namespace {

// Enqueues a slow kernel and a read of its result, and flushes neither.
void AbandonRead(void* target) {
  const Session s;
  cl_mem buffer = s.Buffer();
  s.SlowFill(buffer, 5);
  OK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, kBytes, target, 0,
                         nullptr, nullptr));
}

char* MapPage(void* where = nullptr) {
  return static_cast<char*>(mmap(where, 4096, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

bool (*FreeIfSame())(void*) {
  return reinterpret_cast<bool (*)(void*)>(
      LibraryFunction(CLGUARDTEST_ADDRESS_TAKER, "FreeIfSame"));
}

const std::array kHostMemory = {Environment(),
                                Set("CLGUARD_HOST_MEMORY", "guard")};

TEST(Harmless, AFreedTargetGetsNoNewOwnerUntilTheReadHasRun) {
  const Program program = [] {
    static char* next_owner = nullptr;
    std::atexit([] {
      MUST_EQ(std::count(next_owner, next_owner + kBytes, 'n'), kBytes);
    });
    if (Parameter() == 0) {
      void* const target = std::malloc(kBytes);
      AbandonRead(target);
      std::free(target);
    } else {
      AbandonRead(std::vector<char>(kBytes).data());
    }
    next_owner =
        static_cast<char*>(std::memset(std::malloc(kBytes), 'n', kBytes));
  };
  for (const int way : {0, 1}) {
    EXPECT_TRUE(RunWithoutLayer(program, {}, way).Clean());
    const Result result = RunProgram(program, {}, way);
    EXPECT_TRUE(result.Rescued("free-in-use:1"));
    EXPECT_EQ(result.Count("run slow_fill"), 1);
  }
}

TEST(Harmless, WhatCannotBeHeldBackIsNotWaitedFor) {
  const Program program = [] {
    [[maybe_unused]] static void* volatile kept = nullptr;
    void* const target =
        Parameter() == 0 ? MapPage()
                         : std::malloc(Parameter() == 1 ? kBytes : 80 << 20);
    AbandonRead(target);
    if (Parameter() == 0) {
      OK(munmap(target, 4096));
      kept = MapPage(target);
    } else if (Parameter() == 1) {
      kept = std::realloc(target, 1 << 20);
    } else {
      std::free(target);
    }
  };
  for (const int way : {0, 1, 2}) {
    const Result result = RunProgram(program, {}, way);
    EXPECT_TRUE(result.Exited(0, "free-in-use:1 unfinished-work:1")) << way;
    EXPECT_EQ(result.Count("run"), 0);
  }
}

TEST(Harmless, TheHeapIsNotTrustedWhereFreesAreUnseen) {
  const Program program = [] {
    static char in_the_program[kBytes];
    [[maybe_unused]] static void* target =
        Parameter() == 0 ? in_the_program : std::malloc(kBytes);
    const auto free_unseen = Parameter() == 2 ? FreeIfSame() : nullptr;
    AbandonRead(target);
    if (free_unseen != nullptr) MUST(free_unseen(target));
  };
  const Environment no_hooks = Set("CLGUARD_HOOKS", "off");
  EXPECT_EQ(RunProgram(program, no_hooks, 0).Count("run"), 1);
  EXPECT_EQ(RunProgram(program, {}, 1).Count("run"), 1);
  for (const Result& result :
       {RunProgram(program, no_hooks, 1), RunProgram(program, {}, 2)}) {
    EXPECT_TRUE(result.Said("frees cannot be seen") && result.Clean())
        << result.err;
    EXPECT_EQ(result.Count("run"), 0);
  }
}

TEST(Harmless, AKernelsPointerIntoTheHeapCountsToo) {
  const Program program = [] {
    static char* next_owner = nullptr;
    std::atexit([] { MUST_EQ(next_owner[0], 'n'); });
    const Session s;
    void* block = std::malloc(kBytes);
    if (Parameter() == 0) {
      cl_kernel kernel = s.Kernel("add_one");
      OK(clSetKernelArgSVMPointer(kernel, 0, block));
      OK(s.Launch(kernel));
    } else {
      const auto kernel = [](void* arguments) {
        **static_cast<char**>(arguments) = 'k';
      };
      OK(clEnqueueNativeKernel(s.queue, kernel, &block, sizeof block, 0,
                               nullptr, nullptr, 0, nullptr, nullptr));
    }
    std::free(block);
    next_owner =
        static_cast<char*>(std::memset(std::malloc(kBytes), 'n', kBytes));
  };
  EXPECT_TRUE(RunProgram(program, {}, 0).Rescued(""));
  EXPECT_TRUE(RunProgram(program, {}, 1).Rescued(""));
}

TEST(Harmless, MemoryMayGoWithAThreadAMappingOrAnotherAllocation) {
  const Program program = [] {
    const Session s;
    if (Parameter() == 0) {
      std::thread([] {
        char local[kBytes];
        AbandonRead(local);
      }).join();
    } else if (Parameter() == 3) {
      cl_kernel kernel = s.Kernel("nothing");
      const cl_bool yes = CL_TRUE;
      OK(clSetKernelExecInfo(kernel,
                             CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
                             sizeof yes, &yes));
      void* const reached = s.Usm();
      OK(s.Launch(kernel));
      OK(EXTENSION(s, clMemFreeINTEL)(s.context, reached));
    } else {
      cl_mem pinned = s.Buffer();
      void* const mapped = s.Map(pinned);
      AbandonRead(mapped);
      if (Parameter() == 1) {
        OK(clEnqueueUnmapMemObject(s.queue, pinned, mapped, 0, nullptr,
                                   nullptr));
        OK(clFinish(s.queue));
      }
      OK(clReleaseMemObject(pinned));
    }
  };
  for (const int way : {0, 1, 2, 3}) {
    const Result result = RunProgram(program, NoLeakCheck(), way);
    EXPECT_TRUE(result.Exited(0, way == 0 ? "unfinished-work:1" : "")) << way;
    EXPECT_TRUE(result.Said("no longer exists")) << way;
    EXPECT_EQ(result.Count("run"), 0) << way;
  }
}

TEST(Harmless, ANativeKernelThatHasRunNeedsNothing) {
  const Result result = RunProgram([] {
    const Session s;
    std::atomic<bool> ran = false;
    auto* flag = &ran;
    const auto kernel = [](void* arguments) {
      **static_cast<decltype(flag)*>(arguments) = true;
    };
    OK(clEnqueueNativeKernel(s.queue, kernel, &flag, sizeof(void*), 0, nullptr,
                             nullptr, 0, nullptr, nullptr));
    s.SlowFill(s.Buffer(), 0);
    OK(clFlush(s.queue));
    Await([&] { return ran && Logged("run") == 1; });
    s.SlowFill(s.Buffer(), 0);
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Count("run slow_fill"), 2);
}

TEST(Harmless, ACallbackRunsOnlyIfItsDataIsAlive) {
  const Program program = [] {
    static auto* const text = new std::string(100, 'c');
    const auto print = [](cl_event, cl_int, void* data) {
      std::printf("%c", static_cast<std::string*>(data)->back());
    };
    OK(clSetEventCallback(Session().Marker(), CL_COMPLETE, print, text));
    if (Parameter() == 1) delete text;
  };
  const Result alive = RunProgram(program, {}, 0);
  EXPECT_TRUE(alive.Rescued(""));
  EXPECT_EQ(alive.out, "c");
  const Result freed = RunProgram(program, {}, 1);
  EXPECT_TRUE(freed.Rescued("dropped-callback:1 free-in-use:1"));
  EXPECT_EQ(freed.out, "");
}

// As libffi's closures are, for ctypes and JNA. This one would crash.
TEST(Harmless, ACallbackThatWasMadeAtRunTimeIsNotCalled) {
  const Program program = [] {
    OK(clSetEventCallback(
        Session().Marker(), CL_COMPLETE,
        reinterpret_cast<void(CL_CALLBACK*)(cl_event, cl_int, void*)>(
            MapPage()),
        nullptr));
  };
  EXPECT_TRUE(RunWithoutLayer(program).Clean());
  EXPECT_TRUE(RunProgram(program).Rescued("dropped-callback:1"));
}

TEST(Harmless, AnAddressMayBeMappedAgainAtOnce) {
  const Program program = [] {
    Session s;
    s.queue = s.Queue(CL_QUEUE_PROFILING_ENABLE);
    char* const page = MapPage();
    cl_event read = nullptr;
    OK(clEnqueueReadBuffer(s.queue, s.Buffer(), CL_FALSE, 0, kBytes, page, 0,
                           nullptr, &read));
    OK(clFlush(s.queue));
    // The layer cannot follow this way of learning that it is done.
    Await([&] {
      cl_ulong end = 0;
      return clGetEventProfilingInfo(read, CL_PROFILING_COMMAND_END, sizeof end,
                                     &end, nullptr) == CL_SUCCESS;
    });
    OK(munmap(page, 4096));
    MUST(mmap(page, 4096, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    *page = 'n';
    OK(clFinish(s.queue));
    MUST_EQ(*page, 'n');
  };
  for (const Environment& setting : kHostMemory)
    EXPECT_TRUE(Unchanged(program, setting));
}

TEST(Harmless, FreeStaysEqualToItself) {
  const Program program = [] {
    static char target[kBytes];
    const auto is_same = FreeIfSame();
    void* const found = dlsym(RTLD_DEFAULT, "free");
    AbandonRead(target);
    MUST(is_same(nullptr) && dlsym(RTLD_DEFAULT, "free") == found);
  };
  for (const Environment& setting : kHostMemory)
    EXPECT_TRUE(RunProgram(program, setting).Rescued(""));
}

// It runs before the layer's, and so before the layer knows of the fork.
TEST(Harmless, AnOlderForkHandlerMayFreeInTheChild) {
  const Program program = [] {
    static char* const page = MapPage();
    pthread_atfork(nullptr, nullptr, [] { _exit(munmap(page, 4096)); });
    AbandonRead(page);
    const pid_t child = fork();
    int status = -1;
    waitpid(child, &status, 0);
    OK(status);
  };
  for (const Environment& setting : kHostMemory) {
    const Result result = RunProgram(program, setting);
    EXPECT_TRUE(result.Rescued(""));
    EXPECT_TRUE(result.Said("free-in-use", 0));
  }
}

TEST(Harmless, TheDrainLetsAThreadGoOnThatItIsWaitingFor) {
  const Program program = [] {
    static const Session kSession;
    static std::mutex jobs;
    static std::atomic<bool> ready = false;
    static std::thread worker([] {
      const std::lock_guard lock(jobs);
      const auto take_lock = [](cl_event, cl_int, void*) {
        const std::lock_guard wait(jobs);
      };
      OK(clSetEventCallback(kSession.Marker(), CL_COMPLETE, take_lock,
                            nullptr));
      ready = true;
      Await([] { return Logged("submit") != 0; });  // By the drain.
      OK(clFlush(kSession.queue));
    });
    std::atexit([] { worker.join(); });
    Await([] { return ready.load(); });
  };
  const Result result = RunProgram(program, Budget("10s"));
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Step("drain"), "done");
}

TEST(Harmless, TheDrainDoesNotWaitForAFinishThatAGateHasCaughtUpWith) {
  const Program program = [] {
    static const Session kSession;
    static cl_event gate = kSession.UserEvent();
    kSession.SlowFill(kSession.Buffer(), 100);
    static std::thread waiter([] { OK(clFinish(kSession.queue)); });
    std::atexit([] {
      OK(clSetUserEventStatus(gate, CL_COMPLETE));
      waiter.join();
    });
    Await([] { return Logged("call clFinish") != 0; });
    kSession.Marker(gate);
  };
  const Result result =
      RunProgram(program, Budget("10s") + Quirk("eager,fails-ahead"));
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Step("drain"), "done");
}

}  // namespace
}  // namespace clguard::test
