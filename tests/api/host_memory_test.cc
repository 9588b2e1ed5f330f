// CLGUARD_HOST_MEMORY: memory that is freed or changed under a command.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "tests/api/plugin.h"
#include "tests/api/run.h"

namespace clguard::test {
namespace {

Environment Guarded() { return Set("CLGUARD_HOST_MEMORY", "guard"); }
Environment Blocking() { return Set("CLGUARD_HOST_MEMORY", "block"); }

cl_int* NewItems(cl_int value, size_t bytes = kBytes) {
  auto* const items = static_cast<cl_int*>(std::malloc(bytes));
  std::fill_n(items, bytes / sizeof(cl_int), value);
  return items;
}

cl_event Upload(const Session& s, cl_mem buffer, const void* from,
                cl_event after = nullptr, size_t bytes = kBytes) {
  cl_event event = nullptr;
  OK(clEnqueueWriteBuffer(s.queue, buffer, CL_FALSE, 0, bytes, from,
                          after ? 1 : 0, after ? &after : nullptr, &event));
  return event;
}

cl_event Download(const Session& s, cl_mem buffer, void* into,
                  cl_event after = nullptr) {
  cl_event event = nullptr;
  OK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, kBytes, into,
                         after ? 1 : 0, after ? &after : nullptr, &event));
  return event;
}

cl_int* NewPages(size_t bytes) {
  return static_cast<cl_int*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// So large that free unmaps it.
cl_int* NewLargeBlock() {
  return static_cast<cl_int*>(std::calloc(40 << 20, 1));
}

// Asks the kernel. Call it before anything else can take the address.
bool IsMapped(void* page) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(page) &
                                         ~uintptr_t{4095}),
                 1, &resident) == 0;
}

void FreesItTooSoon(void* block) { std::free(block); }
void EnqueuesTheWrite(const Session& s, cl_mem buffer, const void* from) {
  Upload(s, buffer, from);
}

TEST(HostGuard, NamesTheFreeAndTheEnqueue) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_mem buffer = s.Buffer();
        cl_int* const block = NewItems(7, 1 << 20);
        EnqueuesTheWrite(s, buffer, block + 100'000);
        FreesItTooSoon(block);
        MUST_EQ(Logged("submit"), 0);
        MUST_EQ(s.ReadFirst(buffer), 7);
      },
      Guarded());
  EXPECT_TRUE(result.Rescued("free-in-use:1"));
  EXPECT_TRUE(
      result.Said("is the source of an unfinished clEnqueueWriteBuffer"));
  EXPECT_EQ(result.Field("/findings/0/call"), "free");
  for (const auto& [frame, function] :
       {std::pair("misused/0", "FreesItTooSoon"),
        std::pair("enqueued/1", "EnqueuesTheWrite")}) {
    EXPECT_NE(
        result.Field(std::string("/findings/0/stacks/") + frame + "/function")
            .find(function),
        std::string::npos)
        << result;
  }
}

TEST(HostGuard, OutlastsABlockingWriteThatReturnsEarly) {
  EXPECT_TRUE(RunProgram(
                  [] {
                    const Session s;
                    cl_mem buffer = s.Buffer();
                    s.SlowFill(buffer, 100);
                    cl_int* const block = NewItems(7);
                    Upload(s, buffer, block);
                    OK(clEnqueueWriteBuffer(s.queue, s.Buffer(), CL_TRUE, 0,
                                            kBytes, block, 0, nullptr,
                                            nullptr));
                    std::free(block);
                    MUST_EQ(s.ReadFirst(buffer), 7);
                  },
                  Guarded() + Quirk("early-write") +
                      Set("FAKECL_NAME", "Intel(R) OpenCL") +
                      Set("MALLOC_PERTURB_", "9"))
                  .Quiet());
}

TEST(HostGuard, SeesEveryWayToFree) {
  const Program program = [] {
    struct Plain {
      cl_int items[kItems] = {7};
    };
    struct alignas(256) Aligned : Plain {};
    struct Noisy : Plain {
      ~Noisy() { std::printf("destroyed"); }
    };
    const Session s;
    cl_mem buffer = s.Buffer();
    const auto upload = [&](auto* block) {
      Upload(s, buffer, block);
      return block;
    };
    switch (Parameter()) {
      case 0:
        delete upload(new Plain);
        break;
      case 1:
        delete upload(new Aligned);
        break;
      case 2:
        delete[] upload(new Noisy[1]);
        break;
      case 3:
        munmap(upload(new (NewPages(kBytes)) Plain), kBytes);
        break;
      default:  // A module that comes after the layer has started.
        const Plugin& plugin =
            Plugin::In(dlopen(CLGUARDTEST_PLUGIN, RTLD_LAZY));
        plugin.discard(upload(NewItems(7)));
    }
    MUST_EQ(s.ReadFirst(buffer), 7);
  };
  for (int way = 0; way < 5; ++way) {
    const Result result =
        RunProgram(program, Guarded() + Set("MALLOC_PERTURB_", "9"), way);
    EXPECT_TRUE(result.Rescued("free-in-use:1")) << way;
    EXPECT_EQ(result.out, way == 2 ? "destroyed" : "");
  }
}

TEST(HostGuard, ABlockGoesWhenItsLastUseEnds) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_int* volatile pages = NewLargeBlock();
        cl_event gate = s.UserEvent();
        cl_event first = Upload(s, s.Buffer(), pages);
        Download(s, s.Buffer(), pages + 8000, gate);
        std::free(pages);
        OK(clWaitForEvents(1, &first));
        MUST(IsMapped(pages));
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clFinish(s.queue));
        MUST(kSanitized || !IsMapped(pages));
      },
      Guarded());
  EXPECT_TRUE(result.Rescued("free-in-use:1"));
}

TEST(HostGuard, ReallocWaitsOrLeavesTheOriginal) {
  const Program program = [] {
    const Session s;
    cl_mem buffer = s.Buffer();
    cl_event gate = Parameter() == 1 ? s.UserEvent() : nullptr;
    s.SlowFill(buffer, 0);
    cl_int* block = NewItems(7);
    Download(s, buffer, block, gate);
    block = static_cast<cl_int*>(std::realloc(block, 1 << 20));
    if (gate != nullptr) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
    MUST_EQ(block[kItems - 1], gate != nullptr ? 7 : kFilled);
    std::free(block);
  };
  for (const int gated : {0, 1}) {
    const Result result = RunProgram(program, Guarded(), gated);
    EXPECT_TRUE(result.Rescued("free-in-use:1"));
    EXPECT_TRUE(result.Said(gated ? "gave the program a copy" : "waited"));
  }
}

TEST(HostGuard, AnArrayLastsAsLongAsItsSubBufferAndItsCommands) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_int* volatile array = NewLargeBlock();
        cl_mem buffer = s.Buffer(4096, array);
        cl_mem part = SubBuffer(buffer);
        OK(clReleaseMemObject(buffer));
        std::free(array);
        const cl_int pattern = 1;
        OK(clEnqueueFillBuffer(s.queue, part, &pattern, sizeof pattern, 0,
                               sizeof pattern, 0, nullptr, nullptr));
        OK(clReleaseMemObject(part));
        MUST(IsMapped(array));
        OK(clFinish(s.queue));
        MUST(kSanitized || !IsMapped(array));
      },
      Guarded());
  EXPECT_TRUE(result.Rescued("free-in-use:1"));
  EXPECT_TRUE(result.Said("array of a live object from clCreateBuffer"));
}

TEST(HostGuard, CallbackDataLastsUntilTheCallbackHasRun) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_int* const data = NewItems(7);
        OK(clSetEventCallback(
            s.Marker(), CL_COMPLETE,
            [](cl_event, cl_int, void* item) {
              std::printf("%d", *static_cast<cl_int*>(item));
            },
            data + 1));
        std::free(data);
      },
      Guarded());
  EXPECT_TRUE(result.Rescued("free-in-use:1"));
  EXPECT_EQ(result.out, "7");
}

TEST(HostGuard, PastTheBoundAFreeWaits) {
  const Program program = [] {
    constexpr size_t kLarge = 100 << 20;
    const Session s;
    cl_mem buffer = s.Buffer();
    cl_event gate = Parameter() == 1 ? s.UserEvent() : nullptr;
    std::array<void*, 4> blocks{};
    for (void*& block : blocks) block = std::calloc(1, kLarge);
    for (size_t i = 0; i < blocks.size(); ++i) {
      Upload(s, buffer, blocks[i], gate);
      std::free(blocks[i]);
      MUST_EQ(Logged("submit") == 0, i < 2 || gate != nullptr);
    }
    if (gate != nullptr) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(s.queue));
  };
  EXPECT_TRUE(RunProgram(program, Guarded()).Rescued("free-in-use:4"));
  const Result gated = RunProgram(program, Guarded() + Budget("50ms"), 1);
  EXPECT_TRUE(gated.Exited(0, "free-in-use:4"));
  EXPECT_TRUE(gated.Said("more than 256 MiB"));
}

TEST(HostGuard, NamesAChangedSource) {
  const Program program = [] {
    constexpr size_t kLarge = 1 << 20;
    const Session s;
    cl_mem buffer = s.Buffer(kLarge);
    cl_int* const block = NewItems(7, kLarge);
    cl_event earlier = s.Marker();
    const size_t start[] = {0, 0, 0};
    const size_t size[] = {2, 2, 1};
    if (Parameter() == 0) {
      Upload(s, buffer, block, nullptr, kLarge);
    } else if (Parameter() == 1) {
      const size_t inner[] = {76, 1, 0};
      OK(clEnqueueWriteBufferRect(s.queue, buffer, CL_FALSE, start, inner, size,
                                  0, 0, 50'000, 0, block, 0, nullptr, nullptr));
    } else if (Parameter() == 2) {
      OK(clEnqueueWriteImage(s.queue, s.Image(), CL_FALSE, start, size, 100'072,
                             0, block, 0, nullptr, nullptr));
    } else {
      OK(clEnqueueSVMMemcpy(s.queue, CL_FALSE, s.Svm(), block + 25'000, kBytes,
                            0, nullptr, nullptr));
    }
    OK(clWaitForEvents(1, &earlier));
    block[std::getenv("BETWEEN_ROWS") ? 20'000 : 25'019] = 8;
    OK(clFinish(s.queue));
    std::free(block);
  };
  // The driver reads it while the program writes.
  const Environment racy = Guarded() + Set("TSAN_OPTIONS", "report_bugs=0");
  for (int shape = 0; shape < 4; ++shape) {
    const Result result = RunProgram(program, racy, shape);
    EXPECT_TRUE(result.Rescued("changed-in-use:1")) << shape;
    EXPECT_TRUE(result.Said("enqueued at:"));
    if (shape == 0) continue;
    EXPECT_TRUE(Unchanged(program, racy + Set("BETWEEN_ROWS", "1"), shape));
  }
}

TEST(HostGuard, ASourceThatGoesUnseenIsNotRead) {
  EXPECT_TRUE(Unchanged(
      [] {
        const Session s;
        cl_int* const pages = NewPages(4096);
        Upload(s, s.Buffer(), pages);
        s.SlowFill(s.Buffer(), 0);
        OK(clFlush(s.queue));
        Await([] { return Logged("run slow_fill") == 1; });
        OK(mprotect(pages, 4096, PROT_NONE));
        OK(clFinish(s.queue));
      },
      Guarded()));
}

TEST(HostGuard, OtherCommandsMayChangeASource) {
  const Program program = [] {
    const Session s;
    cl_mem filled = s.Buffer();
    cl_int* const block = NewItems(7);
    s.SlowFill(filled, 0);
    const auto change = [&] {
      if (Parameter() / 2 == 0) return void(Download(s, filled, block));
      if (Parameter() / 2 == 1) {
        cl_mem on_block = s.Buffer(kBytes, block);
        s.SlowFill(on_block, 0);
        return OK(clReleaseMemObject(on_block));
      }
      cl_int* argument = block;
      OK(clEnqueueNativeKernel(
          s.queue, [](void* at) { **static_cast<cl_int**>(at) = kFilled; },
          &argument, sizeof argument, 0, nullptr, nullptr, 0, nullptr,
          nullptr));
    };
    if (Parameter() % 2 == 0) change();
    Upload(s, s.Buffer(), block);
    if (Parameter() % 2 == 1) change();
    OK(clFinish(s.queue));
    MUST_EQ(block[0], kFilled);
    std::free(block);
  };
  for (int way = 0; way < 6; ++way) {
    EXPECT_TRUE(Unchanged(program, Guarded(), way)) << way;
  }
}

// The scenario reuses-memory-when-done has the ordinary ways.
TEST(HostGuard, AProgramMayLearnOfTheEndInOddWays) {
  static std::atomic<bool> told = false;
  const Program program = [] {
    Session s;
    if (Parameter() == 0)
      s.queue = s.Queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem buffer = s.Buffer();
    cl_int* const block = NewItems(7);
    cl_event gate = Parameter() == 1 ? s.UserEvent() : nullptr;
    cl_event write = Upload(s, buffer, block, gate);
    if (Parameter() == 0) {
      OK(clEnqueueBarrierWithWaitList(s.queue, 1, &write, nullptr));
      s.ReadFirst(buffer);
    } else if (Parameter() == 1) {
      OK(clSetUserEventStatus(gate, -1));
      MUST(clWaitForEvents(1, &write) != CL_SUCCESS);
    } else if (Parameter() == 2) {
      OK(clSetMemObjectDestructorCallback(
          buffer, [](cl_mem, void*) { told = true; }, nullptr));
      OK(clReleaseMemObject(buffer));
    } else if (Parameter() == 3) {
      OK(clEnqueueNativeKernel(
          s.queue, [](void*) { told = true; }, nullptr, 0, 0, nullptr, nullptr,
          0, nullptr, nullptr));
    } else if (Parameter() == 4) {
      cl_event later = s.SlowFill(buffer, 50);
      OK(clFlush(s.queue));
      Await([=] { return StatusOf(later) <= CL_RUNNING; });
    } else {
      const Session other = [copy = s]() mutable {
        copy.queue = copy.Queue();
        return copy;
      }();
      OK(clFlush(s.queue));
      cl_event relayed = other.Marker(other.Marker(write));
      std::thread([&] { OK(clWaitForEvents(1, &relayed)); }).join();
    }
    OK(clFlush(s.queue));
    Await([] { return told || Parameter() / 2 != 1; });
    block[0] = 8;
    std::free(block);
    if (Parameter() != 1) OK(clFinish(s.queue));
  };
  for (int way = 0; way < 6; ++way) {
    const Result result = RunProgram(program, Guarded(), way);
    EXPECT_TRUE(result.Exited(0)) << way;
  }
}

TEST(HostGuard, ThreadsAndCallbacksMayLearnAtOnce) {
  EXPECT_TRUE(Unchanged(
      [] {
        static std::atomic<int> calls = 0;
        const Session s;
        const auto work = [&] {
          cl_mem buffer = s.Buffer(1 << 16);
          for (int i = 0; i < 100; ++i) {
            cl_int* const block = NewItems(i, 1 << 16);
            OK(clSetEventCallback(
                Upload(s, buffer, block, nullptr, 1 << 16), CL_COMPLETE,
                [](cl_event, cl_int, void* data) {
                  std::free(data);
                  ++calls;
                },
                NewItems(0)));
            OK(clFinish(s.queue));
            std::memset(block, 1, 1 << 16);
            std::free(block);
          }
        };
        {
          const std::jthread one(work), two(work);
          work();
        }
        Await([] { return calls == 300; });
      },
      Guarded()));
}

TEST(HostGuard, ADestructorCallbackMayFreeTheArray) {
  const Program program = [] {
    static std::atomic<bool> freed = false;
    const Session s;
    cl_int* const array = NewPages(4096);
    cl_mem buffer = s.Buffer(4096, array);
    OK(clSetMemObjectDestructorCallback(
        buffer,
        [](cl_mem, void* pages) {
          OK(munmap(pages, 4096));
          MUST(!IsMapped(static_cast<char*>(pages)));
          freed = true;
        },
        array));
    s.SlowFill(buffer, 0);
    if (Parameter() == 1) OK(clFinish(s.queue));
    OK(clReleaseMemObject(buffer));
    OK(clFlush(s.queue));
    Await([] { return freed.load(); });
    OK(clFinish(s.queue));
  };
  EXPECT_TRUE(Unchanged(program, Guarded(), 0));
  EXPECT_TRUE(Unchanged(program, Guarded(), 1));
}

TEST(HostGuard, AForkedChildMayFreeWhatItsParentUses) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_int* const pages = NewPages(4096);
        Upload(s, s.Buffer(), pages);
        const pid_t child = fork();
        if (child == 0) _exit(munmap(pages, 4096) != 0 || IsMapped(pages));
        int status = -1;
        waitpid(child, &status, 0);
        OK(status);
        OK(clFinish(s.queue));
      },
      Guarded());
  EXPECT_TRUE(result.Quiet());
}

TEST(HostGuard, SaysWhenItCannotWork) {
  const Program program = [] { Session().Release(); };
  EXPECT_TRUE(RunProgram(program, Guarded() + Set("CLGUARD_HOOKS", "off"))
                  .Said("guard cannot see frees"));
  EXPECT_TRUE(RunProgram(program, Blocking() + Mode("observe"))
                  .Said("does nothing in observe mode"));
}

TEST(HostBlock, ATransferIsDoneWhenItsCallReturns) {
  const Program program = [] {
    const Session s;
    Session other = s;
    other.queue = s.Queue();
    cl_mem buffer = s.Buffer();
    cl_int items[kItems] = {};
    // The other queue is never flushed by the program.
    cl_event read = Download(s, buffer, items, other.SlowFill(buffer, 5));
    std::printf("%d %d", Logged("run slow_fill"),
                StatusOf(read) == CL_COMPLETE);
    OK(clFinish(other.queue));
    OK(clFinish(s.queue));
  };
  EXPECT_EQ(RunProgram(program).out, "0 0");
  const Result result = RunProgram(program, Blocking());
  EXPECT_TRUE(result.Quiet());
  EXPECT_EQ(result.out, "1 1");
}

TEST(HostBlock, NeverWaitsForTheProgram) {
  const Program program = [] {
    static const Session s;
    static Session other = s;
    static cl_int items[kItems];
    static cl_mem buffer = s.Buffer();
    static std::atomic<bool> returned = false;
    other.queue = s.Queue();
    if (Parameter() == 0) {
      cl_event gate = s.UserEvent();
      Download(s, buffer, items, other.Marker(gate));
      OK(clSetUserEventStatus(gate, CL_COMPLETE));
    } else if (Parameter() == 1) {
      cl_semaphore_khr semaphore = s.Semaphore();
      cl_event wait = nullptr;
      OK(EXTENSION(s, clEnqueueWaitSemaphoresKHR)(other.queue, 1, &semaphore,
                                                  nullptr, 0, nullptr, &wait));
      Download(s, buffer, items, wait);
      MUST_EQ(Logged("submit"), 0);
      cl_command_queue third = s.Queue();
      OK(EXTENSION(s, clEnqueueSignalSemaphoresKHR)(
          third, 1, &semaphore, nullptr, 0, nullptr, nullptr));
      OK(clFinish(third));
    } else if (Parameter() == 2) {  // In a command that it would come after.
      OK(clEnqueueNativeKernel(
          s.queue,
          [](void*) {
            Download(s, buffer, items);
            returned = true;
          },
          nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
      OK(clFinish(s.queue));
    } else {  // Behind one that wants a lock of this thread's.
      OK(clEnqueueNativeKernel(
          s.queue, [](void*) { Await([] { return returned.load(); }); },
          nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
      Download(s, buffer, items);
      returned = true;
    }
    OK(clFinish(other.queue));
    OK(clFinish(s.queue));
  };
  for (int way = 0; way < 4; ++way) {
    EXPECT_TRUE(Unchanged(program, Blocking(), way)) << way;
  }
}

}  // namespace
}  // namespace clguard::test
