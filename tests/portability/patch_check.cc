// Patches a word that shares its page with code. Where the system can, it first
// forbids pages that are writable and executable, and guards the page's
// branches. Exits with 0 if the word has changed and the guard has stayed.

#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "layer/platform/hooks/linux/patch.h"

// A page to themselves, whatever its size. The function has no landing pad.
asm(R"(
  .pushsection .text.patched, "ax"
  .balign 65536
  .globl word_among_code, unmarked_function
word_among_code: .quad 1
unmarked_function: ret
  .balign 65536
  .popsection
)");
extern "C" {
[[gnu::visibility("hidden")]] extern clguard::platform::Address word_among_code;
[[gnu::visibility("hidden")]] void unmarked_function();
}

namespace platform = clguard::platform;

namespace {

bool GuardBranches() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP2) & HWCAP2_BTI) != 0 &&
         mprotect(&word_among_code, platform::PageSize(),
                  PROT_READ | PROT_EXEC | PROT_BTI) == 0;
#else
  return false;
#endif
}

bool ForbidWritableCode() {
  constexpr int kSetMdwe = 65;  // Since Linux 6.3.
  return prctl(kSetMdwe, 1L, 0L, 0L, 0L) == 0;
}

}  // namespace

int main() {
  const bool guarded = GuardBranches();
  if (!ForbidWritableCode() && !guarded) {
    puts("This system has neither protection.");
    return 77;
  }
  platform::Patch patch;
  platform::ForEachImage([&](const platform::ElfImage& program) {
    patch.Add(program, &word_among_code, 2);
    return false;
  });
  const platform::Guard guard(platform::locks::patches);
  if (!patch.Apply() || word_among_code != 2) {
    puts("The word has not changed.");
    return 1;
  }
  if (!guarded) return 0;
  signal(SIGILL, [](int) { _exit(0); });
  void (*volatile function)() = unmarked_function;
  function();
  puts("The page has lost its branch protection.");
  return 1;
}
