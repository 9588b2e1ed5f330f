// libc's list of exit handlers, when exit() on another thread frees its blocks
// under a thread that has lost the processor.

#include "layer/platform/exit/linux/exit_list.h"

#include <gtest/gtest.h>
#include <malloc.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "layer/platform/exit/linux/exit_watch.h"
#include "layer/platform/os/linux/libc.h"
#include "layer/platform/os/threads.h"

namespace clguard::platform {
namespace {

using Handler = ExitList::Handler;

const auto libc_atexit =
    reinterpret_cast<ExitList::RegisterFunction>(LibcFunction("__cxa_atexit"));
const auto libc_finalize = reinterpret_cast<ExitList::FinalizeFunction>(
    LibcFunction("__cxa_finalize"));

void Await(const std::atomic<bool>& flag) {
  WaitUntil(Clock::time_point::max(), [&] { return flag.load(); });
}

std::atomic<bool> exit_is_held = false;
std::atomic<bool> exit_may_go_on = false;
int bottom_module = 0;

// Registers a handler that holds exit up, with several blocks above it, and
// one below that ends the process.
void FillTheList() {
  mallopt(M_PERTURB, 165);
  libc_atexit([](void*, int) { std::_Exit(0); }, nullptr, &bottom_module);
  libc_atexit(
      [](void*, int) {
        exit_is_held = true;
        Await(exit_may_go_on);
      },
      nullptr, nullptr);
  for (int i = 0; i < 200; ++i)
    libc_atexit([](void*, int) {}, nullptr, nullptr);
}

void LetExitFreeTheBlocks() {
  std::thread([] { std::exit(1); }).detach();
  Await(exit_is_held);
}

[[noreturn]] void LetExitFinish() {
  exit_may_go_on = true;
  Await(false);
  std::abort();
}

void WalkWhileExitRuns() {
  static ExitList list(libc_atexit, libc_finalize);
  if (const char* fault = list.Open()) {
    std::fputs(fault, stderr);
    return;
  }
  FillTheList();
  struct Stalls final : ExitList::Taker {
    bool Offer(const ExitList::Entry& entry) override {
      if (!exit_is_held) LetExitFreeTheBlocks();
      if (entry.module == &bottom_module) std::fputs("saw the rest", stderr);
      return false;
    }
  } taker;
  list.Take(taker);
  LetExitFinish();
}

TEST(ExitListDeathTest, AWalkGoesOnWithWhatExitHasLeft) {
  EXPECT_EXIT(WalkWhileExitRuns(), testing::ExitedWithCode(0),
              "^saw the rest$");
}

// glibc has let go of its lock while it runs a handler.
int AddStalling(Handler handler, void* argument, void* module) {
  static Handler wrapped;
  wrapped = handler;
  return libc_atexit(
      [](void* data, int status) {
        if (!exit_is_held) LetExitFreeTheBlocks();
        wrapped(data, status);
      },
      argument, module);
}

void MoveWhileExitRuns() {
  static ExitWatch watch(AddStalling, libc_finalize,
                         [] { std::fputs("began", stderr); });
  FillTheList();
  watch.Register();
  watch.MoveToTop(nullptr);
  std::fputs("moved, ", stderr);
  LetExitFinish();
}

TEST(ExitListDeathTest, AWatchThatIsBeingMovedStillHearsOfExit) {
  EXPECT_EXIT(MoveWhileExitRuns(), testing::ExitedWithCode(0),
              "^moved, began$");
}

}  // namespace
}  // namespace clguard::platform
