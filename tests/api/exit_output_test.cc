// Whichever plan exit takes, what the program and its libraries write is
// written, and no library that the driver needs goes before it.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <thread>

#include "tests/api/plugin.h"
#include "tests/api/run.h"

namespace clguard::test {
namespace {

// What a program shares with its oldest exit handler.
struct Late {
  Session session;
  cl_mem buffer = session.Buffer();
  void (*action)() = nullptr;
};
Late* late = nullptr;

void RunLateAction() {
  if (late != nullptr && late->action != nullptr) late->action();
}

void CallIn(const char* library, const char* function) {
  reinterpret_cast<void (*)()>(LibraryFunction(library, function))();
}

// Only the child goes on.
void BecomeAChild() {
  const pid_t child = fork();
  if (child == 0) return;
  int status = -1;
  waitpid(child, &status, 0);
  std::_Exit(status == 0 ? 0 : 1);
}

void LeaveRunningWork() {
  for (int i = 0; i < 100; ++i) late->session.SlowFill(late->buffer, 2000);
  OK(clFlush(late->session.queue));
}

struct Ending {
  const char* name;
  void (*end)();
  const char* why;  // From the report's reason for not freeing, if it has one.
  const char* variable = "CLGUARD_MODE";
  const char* value = "protect";
  bool driver_is_running = false;
};

constexpr Ending kEndings[] = {
    {"Whole", [] {}, nullptr},
    {"Observing", [] {}, nullptr, "CLGUARD_MODE", "observe"},
    {"Abandoning", [] {}, "abandon", "CLGUARD_EXIT", "abandon"},
    {"LeavingObjects", [] {}, "leaves objects", "CLGUARD_EXIT", "drain"},
    {"NoHooks", [] {}, "hooks", "CLGUARD_HOOKS", "off"},
    {"BudgetSpent", LeaveRunningWork, "time budget", "CLGUARD_TIMEOUT", "50ms",
     true},
    {"AbandoningRunningWork", LeaveRunningWork, "abandon", "CLGUARD_EXIT",
     "abandon", true},
    {"Forked", BecomeAChild, nullptr},
    {"InACallback",
     [] {
       OK(clSetEventCallback(
           late->session.Marker(), CL_COMPLETE,
           [](cl_event, cl_int, void*) { std::exit(0); }, nullptr));
       OK(clFinish(late->session.queue));
       Await([] { return false; });
     },
     "inside an OpenCL call"},
    {"InASignalHandler",
     [] {
       std::signal(SIGUSR1, [](int) { std::exit(0); });
       std::thread([waiter = pthread_self()] {
         Await([] { return Logged("call clWaitForEvents") == 1; });
         Pause(50);
         pthread_kill(waiter, SIGUSR1);
       }).detach();
       cl_event never = late->session.UserEvent();
       clWaitForEvents(1, &never);
     },
     "inside an OpenCL call"},
    {"DeadMemory",
     [] {
       void* source = mmap(nullptr, 1 << 20, PROT_READ,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
       OK(clEnqueueWriteBuffer(late->session.queue, late->buffer, CL_FALSE, 0,
                               4, source, 0, nullptr, nullptr));
       OK(munmap(source, 1 << 20));
     },
     "no longer exists", "FAKECL_NAME", "Clover"},
    {"UnsetUserEvent", [] { late->session.Marker(late->session.UserEvent()); },
     "holds work back"},
    {"UnflushedWork",
     [] { late->action = [] { late->session.SlowFill(late->buffer, 0); }; },
     "too far gone", "FAKECL_NAME", "Clover"},
    {"UnflushedMarker", [] { late->action = [] { late->session.Marker(); }; },
     "give no result"},
};

class EveryPlan : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(
    , EveryPlan, testing::Range(0, static_cast<int>(std::size(kEndings))),
    [](const auto& test) { return kEndings[test.param].name; });

TEST_P(EveryPlan, WritesWhatTheProgramAndItsLibrariesWrite) {
  const Ending& ending = kEndings[GetParam()];
  if (kSanitized && ending.name == std::string("InASignalHandler")) {
    GTEST_SKIP() << "sanitizers put off signals, and object to exit() in one";
  }
  const TempFolder folder;
  const Result result = RunProgram(
      [] {
        std::ios::sync_with_stdio(false);
        std::atexit(RunLateAction);
        static std::ofstream file(std::getenv("CLGUARDTEST_FILE"));
        CallIn(CLGUARDTEST_RUNTIME, "FakeRuntimeWriteAtExit");
        late = new Late;
        Plugin::In(dlopen(CLGUARDTEST_PLUGIN, RTLD_NOW)).on_unload = [] {
          std::cout << "plugin\n";
        };
        std::puts("stdio");
        std::cout << "stream\n";
        file << "saved";
        kEndings[Parameter()].end();
      },
      NoLeakCheck() + Set(ending.variable, ending.value) +
          Set("CLGUARDTEST_FILE", folder / "file") +
          Set("FAKECL_VERSION",
              ending.value == std::string("Clover") ? "1.1" : "3.0"),
      GetParam());
  EXPECT_TRUE(result.Clean()) << result;
  std::multiset<std::string> expected = {"stdio", "stream", "plugin"};
  if (!ending.driver_is_running)
    expected.insert({"Runtime static", "Runtime finaliser"});
  const std::vector<std::string> lines = Lines(result.out);
  EXPECT_EQ(std::multiset(lines.begin(), lines.end()), expected);
  EXPECT_EQ(ReadFile(folder / "file"), "saved");
  if (ending.why != nullptr) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, ending.why,
                        result.Step("free", "detail"));
  }
}

TEST(FullStderr, DoesNotHoldUpExit) {
  const Result result = RunProgram([] {
    int ends[2] = {};
    OK(pipe2(ends, O_NONBLOCK));
    while (write(ends[1], "x", 1) == 1) {
    }
    OK(fcntl(ends[1], F_SETFL, 0));
    MUST_EQ(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    const Session s;
    s.SlowFill(s.Buffer(), 0);
    s.Marker(s.UserEvent());
  });
  EXPECT_TRUE(result.Exited(0, "unset-user-event:1"));
}

void BuildAndLaunch() { late->session.SlowFill(late->buffer, 0); }

TEST(DriverLibraries, ACompilerFromASharedFolderOutlivesTheProgram) {
  const Program program = [] {
    std::atexit(RunLateAction);
    late = new Late;
    late->action = [] {
      BuildAndLaunch();
      MUST_EQ(late->session.ReadFirst(late->buffer), kFilled);
    };
    // With 0, the first build and launch are the late ones.
    if (Parameter() == 1) late->action();
  };
  // The driver's own folder is not that library's.
  const TempFolder folder;
  const std::string compiler = folder / "libcompiler.so";
  WriteFile(compiler, ReadFile(CLGUARDTEST_COMPILER));
  // A sanitizer's dlopen ignores the driver's run path.
  const Environment search =
      Set("LD_LIBRARY_PATH",
          std::filesystem::path(CLGUARDTEST_COMPILER).parent_path());
  for (const std::string moment : {"load", "build", "launch"}) {
    for (int warm : {0, 1}) {
      EXPECT_TRUE(RunProgram(program,
                             Set("FAKECL_COMPILER",
                                 moment == "load" ? "built-in" : compiler) +
                                 Set("FAKECL_COMPILER_AT", moment) + search,
                             warm)
                      .Quiet())
          << moment << warm;
    }
  }
}

TEST(DriverLibraries, OnesThatTheProgramLoadedFirstAreNotUsedAfterTheirEnd) {
  const Program program = [] {
    std::atexit(RunLateAction);
    CallIn(CLGUARDTEST_RUNTIME, "FakeRuntimeUse");
    CallIn(CLGUARDTEST_COMPILER, "FakeCompilerUse");
    late = new Late;
    late->action = [] {
      BuildAndLaunch();
      OK(clFlush(late->session.queue));
    };
  };
  const Result result =
      RunProgram(program, Set("FAKECL_COMPILER", "built-in") +
                              Set("FAKECL_COMPILER_AT", "launch"));
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_EQ(result.Count("run slow_fill"), 1);
}

TEST(DriverLibraries, OneThatAnotherThreadLoadsMeanwhileIsNotTheDrivers) {
  const Result result = RunProgram(
      [] {
        std::atexit([] { Mark("handler"); });
        const Session s;
        const std::jthread loader([] {
          Await([] { return Logged("call clBuildProgram") == 1; });
          // ThreadSanitizer tracks the null byte after such a name apart.
          std::string name = CLGUARDTEST_PLUGIN;
          name.insert(0, 8 - name.size() % 8, '/');
          Plugin::In(dlopen(name.c_str(), RTLD_NOW)).on_unload = [] {
            Mark("plugin");
          };
        });
        s.Program();
      },
      Set("FAKECL_BUILD_MS", "200"));
  EXPECT_TRUE(result.Quiet());
  EXPECT_TRUE(result.InOrder({"mark plugin", "mark handler", "exit runtime"}));
}

}  // namespace
}  // namespace clguard::test
